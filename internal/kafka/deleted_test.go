package kafka

import "testing"

func TestOnlyABrokerThatDoesNotKnowATopicAgreesThatItIsDeleted(t *testing.T) {
	listed := map[string]*Topic{"orders": {ID: "old", Leaders: make([]Leader, 2)}}

	for name, c := range map[string]struct {
		answer    Metadata
		partition int32
		id        TopicID
		deleted   bool
	}{
		"it is unknown":              {answer: Metadata{refused: map[string]error{"orders": ErrUnknownTopicOrPartition}}, deleted: true},
		"it may not be described":    {answer: Metadata{refused: map[string]error{"orders": ErrTopicAuthorizationFailed}}},
		"the answer leaves it out":   {},
		"it is listed":               {answer: Metadata{Topics: listed}, id: "old"},
		"it is listed, under any id": {answer: Metadata{Topics: listed}},
		"another has its name":       {answer: Metadata{Topics: listed}, id: "older", deleted: true},
		"it has fewer partitions":    {answer: Metadata{Topics: listed}, partition: 2, deleted: true},
	} {
		objection := c.answer.objectionToDeletion(TopicPartition{Topic: "orders", Partition: c.partition}, c.id)
		if (objection == nil) != c.deleted {
			t.Errorf("%s: the objection is %v", name, objection)
		}
	}
}

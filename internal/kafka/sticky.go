package kafka

import "github.com/IBM/sarama"

// StickyMember is one member's part in a sticky assignment.
type StickyMember struct {
	// Topics are those that the member can take, sorted.
	Topics []string
	// Owned is what it was assigned in Generation, by topic.
	Owned      map[string][]int32
	Generation int32
}

// AssignSticky runs Kafka's sticky assignor, which spreads partitions evenly and moves as
// few as it can. The result has each member's partitions, by member name and then by topic.
func AssignSticky(members map[string]StickyMember, partitions map[string][]int32) (map[string]map[string][]int32, error) {
	sticky := sarama.NewBalanceStrategySticky()

	metadata := make(map[string]sarama.ConsumerGroupMemberMetadata, len(members))
	for name, member := range members {
		owned, err := sticky.AssignmentData("", member.Owned, member.Generation)
		if err != nil {
			return nil, err
		}
		metadata[name] = sarama.ConsumerGroupMemberMetadata{Topics: member.Topics, UserData: owned}
	}

	return sticky.Plan(metadata, partitions)
}

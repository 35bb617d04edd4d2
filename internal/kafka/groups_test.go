package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestListingGroupsWaitsForACoordinatorThatIsLoading(t *testing.T) {
	fake, conn, _ := fetching(t, 1<<20)
	refused := make(chan struct{})
	fake.ControlKey(kmsg.ListGroups.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		close(refused)
		return &kmsg.ListGroupsResponse{Version: r.GetVersion(), ErrorCode: kerr.CoordinatorLoadInProgress.Code}, nil, true
	})

	_, err := conn.cluster.Groups(t.Context())
	must(t, err)

	select {
	case <-refused:
	default:
		t.Error("the first request was not refused")
	}
}

package status

// MemberState is what a daemon of a fleet is doing.
type MemberState string

// The states of a member. A joining one has no word from the coordinator.
const (
	MemberActive  MemberState = "active"
	MemberJoining MemberState = "joining"
	MemberLeaving MemberState = "leaving"
	MemberEmpty   MemberState = "empty"
	MemberSilent  MemberState = "silent"
)

// Member is one daemon's share of one link.
type Member struct {
	Name   string      `json:"name"`
	Self   bool        `json:"self,omitempty"`
	Source string      `json:"source"`
	Target string      `json:"target"`
	State  MemberState `json:"state"`
	Lanes  int         `json:"lanes"`
	// Awaiting counts the lanes of others for which its spool holds undelivered records.
	Awaiting int `json:"awaiting"`
	// Topics has its partitions.
	Topics           map[string][]int32 `json:"topics"`
	LagRecords       *int64             `json:"lag_records"`
	RecordsPerSecond float64            `json:"records_per_second"`
	BytesPerSecond   float64            `json:"bytes_per_second"`
	SpoolBytes       int64              `json:"spool_bytes"`
}

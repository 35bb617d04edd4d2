package kafka

import "testing"

func TestAnACLSurvivesTheWireForm(t *testing.T) {
	for _, allow := range []bool{true, false} {
		acl := ACL{Topic: "orders", Principal: "User:app", Host: "*", Operation: OpRead, Allow: allow}
		sent := acl.creation()
		if got := aclOf(sent.Resource, &sent.Acl); got != acl {
			t.Errorf("%+v came back as %+v", acl, got)
		}
	}
}

func TestOperationsHaveKafkasNames(t *testing.T) {
	for op, want := range map[Operation]string{OpAll: "All", OpAlter: "Alter", OpDescribe: "Describe", OpRead: "Read", OpWrite: "Write"} {
		if op.String() != want {
			t.Errorf("operation %d is %q, want %q", op, op, want)
		}
	}
}

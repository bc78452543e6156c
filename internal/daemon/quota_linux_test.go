package daemon

import "testing"

func TestEachUserLeavesHalfOfTheSteeringMap(t *testing.T) {
	var q steeringQuota
	var users [3]account
	for i, want := range []int{32768, 16384, 8192} {
		for q.take(&users[i], false) {
		}
		if users[i].entries != want {
			t.Errorf("user %d got %d entries, want %d", i, users[i].entries, want)
		}
	}
	if !q.take(&users[0], true) {
		t.Error("an exempt entry was refused")
	}
	for users[0].entries > 0 {
		q.give(&users[0])
	}
	if !q.take(&users[2], false) {
		t.Error("freed entries are not given to others")
	}
}

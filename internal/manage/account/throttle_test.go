package account

import (
	"strconv"
	"testing"
	"time"
)

func TestAFloodOfAddressesNeitherGrowsTheThrottleNorEndsAPause(t *testing.T) {
	const limit = 100
	throttle, now := newThrottle(limit), time.Unix(1e9, 0)
	for range freeTries {
		if err := throttle.begin("ann@example.com", now); err != nil {
			t.Fatal(err)
		}
	}
	for i := range 50 * limit {
		if err := throttle.begin(strconv.Itoa(i)+"@example.com", now.Add(time.Duration(i))); err != nil || len(throttle.failures) > limit {
			t.Fatalf("address %d: %v, with %d remembered", i, err, len(throttle.failures))
		}
	}
	if throttle.begin("ann@example.com", now.Add(time.Millisecond)) == nil {
		t.Error("the flood ended the pause")
	}
}

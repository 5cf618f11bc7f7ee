package audit

import (
	"context"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/ledger"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Day is what happened on one day of the workspace's calendar.
type Day struct {
	Date                   time.Time
	Permits, Holds, Denies int64
	Answered               int64
	// Waited is the time that those requests waited, in all.
	Waited time.Duration
	Spend  action.Money
}

// Days returns the last days, oldest first and today last.
func (s *Service) Days(ctx context.Context, caller identity.Caller, count int) ([]Day, error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return nil, err
	}
	current, err := view.Policy()
	if err != nil {
		return nil, err
	}
	days, byName := make([]Day, count), map[string]*Day{}
	year, month, today := view.Now.In(current.Location).Date()
	for i := range days {
		// Noon is on the right date whatever the clocks do at midnight.
		days[i] = Day{Date: time.Date(year, month, today-count+1+i, 12, 0, 0, 0, current.Location), Spend: action.Money{Currency: current.Currency}}
		byName[ledger.Day(days[i].Date)] = &days[i]
	}
	tallies, err := view.Tallies(ledger.Day(days[0].Date))
	if err != nil {
		return nil, err
	}
	for _, tally := range tallies {
		if day := byName[tally.Day]; day != nil {
			day.add(tally)
		}
	}
	spends, err := view.SpendByDay(current.Currency, ledger.Day(days[0].Date))
	for _, spend := range spends {
		if day := byName[spend.Day]; day != nil {
			day.Spend.Amount = day.Spend.Amount.Add(action.Amount(spend.Total))
		}
	}
	return days, err
}

func (d *Day) add(tally store.Tally) {
	switch tally.Name {
	case string(action.Permit):
		d.Permits += tally.Total
	case string(action.Hold):
		d.Holds += tally.Total
	case string(action.Deny):
		d.Denies += tally.Total
	case store.TallyAnswered:
		d.Answered += tally.Total
	case store.TallyAnswerSeconds:
		d.Waited += time.Duration(tally.Total) * time.Second
	}
}

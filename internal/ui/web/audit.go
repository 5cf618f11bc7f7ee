package web

import (
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/manage/audit"
)

// auditRoutes are the auditor's buttons, and the owner's for erasure.
func (s *Site) auditRoutes() {
	s.Handle("POST /activity/verify", func(v *Visit) error {
		report, err := s.Audit.Verify(v.Context(), v.Person)
		if err == nil && !report.OK {
			err = fault.New(fault.Conflict, "the trail does not verify: %s", report.Problem)
		}
		return v.finish(err, fmt.Sprintf("All %s verify. %s", count(report.Rows, "row"), report.NotChecked))
	})
	s.Handle("GET /activity/export", func(v *Visit) error {
		query, name := audit.ExportQuery{}, "trail.jsonl"
		if v.Query("format") == audit.CSV {
			query.Format, name = audit.CSV, "trail.csv"
		}
		write, err := s.Audit.Export(v.Context(), v.Person, query)
		if err != nil {
			return err
		}
		v.attach(name, query.MediaType())
		if write(v.Writer) != nil {
			panic(http.ErrAbortHandler)
		}
		return nil
	})
	s.Handle("GET /activity/{id}/receipt", func(v *Visit) error {
		receipt, err := s.Audit.Receipt(v.Context(), v.Person, v.id())
		if err != nil {
			return err
		}
		v.attach("receipt.json", "application/json")
		return json.MarshalWrite(v.Writer, receipt)
	})
	s.Handle("POST /activity/{id}/erase", func(v *Visit) error {
		remains, err := s.Audit.Erase(v.Context(), v.Person, v.id(), v.Form("vacuum") != "")
		return v.finish(err, remains)
	})
}

func (v *Visit) attach(name, mediaType string) {
	v.Writer.Header().Set("Content-Type", mediaType)
	v.Writer.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
}

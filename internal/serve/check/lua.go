package check

import (
	"context"
	"net/http"
	"strconv"

	"github.com/weirlimit/weir/internal/engine"
)

// reportHeader asks weir-lua.conf to say how the request ends.
const reportHeader = "Weir-Report"

// serveLua answers weir-lua.conf: 204 admits, and 200 carries a refusal, so that
// neither is mistaken for a fault.
func (h *Handler) serveLua(x *exchange) error {
	if err := h.decideForNginx(x); err != nil {
		return err
	}
	if !x.verdict.Admitted() {
		x.add(statusHeader, strconv.Itoa(x.reply.Status))
		x.reply.Status = http.StatusOK
		return nil
	}
	if x.reply.Status = http.StatusNoContent; x.verdict.AwaitsEnding() {
		x.add(reportHeader, "1")
	}
	return nil
}

func (h *Handler) serveLuaReport(x *exchange) error {
	var req engine.Request
	if err := x.readFromNginx(&req); err != nil {
		return err
	}
	status, _ := strconv.Atoi(x.last(statusHeader))
	x.answer(http.StatusNoContent, "", "")
	return h.engine.Report(context.Background(), &req, engine.Ending{Status: status})
}

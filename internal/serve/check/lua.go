package check

import (
	"context"
	"net/http"
	"strconv"
)

const reportHeader = "Weir-Report"

func (h *Handler) serveLua(w http.ResponseWriter, r *http.Request) error {
	req, err := nginxRequest(r)
	if err != nil {
		return err
	}
	answer, err := h.limiter.Respond(r.Context(), req)
	switch {
	case err != nil:
		return err
	case answer.Allowed:
		w.Header().Set(reportHeader, "1")
		writeAnswer(w, http.StatusNoContent, answer.Header, "")
	default:
		w.Header().Set(statusHeader, strconv.Itoa(answer.Status))
		writeAnswer(w, http.StatusOK, answer.Header, answer.Body)
	}
	return nil
}

func (h *Handler) serveLuaReport(w http.ResponseWriter, r *http.Request) error {
	req, err := nginxRequest(r)
	if err != nil {
		return err
	}
	status, _ := strconv.Atoi(lastValue(r.Header, statusHeader))
	if err := h.limiter.Report(context.WithoutCancel(r.Context()), req, status); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

package respond

import (
	"net/http"

	"github.com/weirlimit/weir/internal/policy"
)

// Faults holds the response to each policy.Fault. It must not be changed.
var Faults = policy.Refusals{
	policy.TooManyKeys:     fault(http.StatusBadRequest, "The request has too many different values for what it is counted by. Send one."),
	policy.TwoCustomers:    fault(http.StatusBadRequest, "The request has two API keys. Send one."),
	policy.UnknownCustomer: fault(http.StatusUnauthorized, "The API key is missing or not known."),
	policy.BodyTooLarge:    fault(http.StatusRequestEntityTooLarge, "The body must be at most 64 KB here."),
	policy.BodyCompressed:  fault(http.StatusUnsupportedMediaType, "The body must not be compressed here."),
	policy.BodyUnreadable:  fault(http.StatusBadRequest, "The body cannot be read. Check it and its Content-Type."),
	policy.FieldMissing:    fault(http.StatusBadRequest, "The body lacks the field that says whom the request is for."),
	policy.FieldNotScalar:  fault(http.StatusBadRequest, "The field that says whom the request is for must be one text or number."),
	policy.FieldInQuery:    fault(http.StatusBadRequest, "The field that says whom the request is for belongs in the body, not in the query."),
}

func fault(status int, detail string) policy.Refusal {
	return policy.Refusal{Status: status, Body: Problem(status, detail, ""), ContentType: ProblemType}
}

package check

// The bodies that deploy/openapi.yaml describes.
type (
	Question = question
	Decision = decision
	Counter  = counter
)

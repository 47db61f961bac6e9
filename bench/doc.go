// Package bench measures weir beside other rate limiters, in one run. It is a
// module of its own, so that their dependencies stay out of weir's.
package bench

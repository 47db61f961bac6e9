package store

import (
	"context"
	"time"
)

// PostsLast is how long a [Board] keeps a post.
const PostsLast = 5*time.Minute + 10*time.Second

// Board is a shared store through which instances can tell each other what they
// see. Nothing that decides a request depends on it.
type Board interface {
	// Post adds a text, which must differ from all others.
	Post(ctx context.Context, text []byte) error
	// Posts returns what any instance has posted within a time, oldest first.
	Posts(ctx context.Context, within time.Duration) ([]Post, error)
}

// Post is a text on a [Board].
type Post struct {
	Age  time.Duration
	Text []byte
}

package adminapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// MaxPage is the most bans that one page may hold.
const MaxPage = 1000

// Client asks one admin listener.
type Client struct {
	base  *url.URL
	token string
	http  http.Client
}

// NewClient returns a client of the listener at a URL, which may have a path,
// or at an address as the listener's own settings give it.
func NewClient(location, token string) (*Client, error) {
	if strings.HasPrefix(location, ":") {
		location = "127.0.0.1" + location
	}
	if !strings.Contains(location, "://") {
		location = "http://" + location
	}
	base, err := url.Parse(location)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("this is not an HTTP URL; write it like http://127.0.0.1:8082")
	}
	return &Client{base, strings.TrimSpace(token), http.Client{
		Timeout: time.Minute,
		// A redirect would turn a write into a GET, which then seems to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Selector picks bans by address, or by rule and key.
type Selector struct{ Address, Rule, Key string }

func (s Selector) query() url.Values {
	query := url.Values{}
	for name, value := range map[string]string{"address": s.Address, "rule": s.Rule, "key": s.Key} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return query
}

// Bans returns every selected ban, asking for a page at a time.
func (c *Client) Bans(ctx context.Context, sel Selector) ([]Ban, error) {
	bans, query := []Ban{}, sel.query()
	query.Set("limit", fmt.Sprint(MaxPage))
	for {
		page, err := call[BanPage](ctx, c, http.MethodGet, "bans", query, nil)
		if err != nil {
			return nil, err
		}
		if bans = append(bans, page.Bans...); page.Next == "" {
			return bans, nil
		}
		query.Set("cursor", page.Next)
	}
}

// Ban places a manual ban.
func (c *Client) Ban(ctx context.Context, request BanRequest) (BanResult, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return BanResult{}, err
	}
	return call[BanResult](ctx, c, http.MethodPost, "bans", nil, body)
}

// Unban frees a client.
func (c *Client) Unban(ctx context.Context, sel Selector) (UnbanResult, error) {
	return call[UnbanResult](ctx, c, http.MethodDelete, "bans", sel.query(), nil)
}

// Status describes an address.
func (c *Client) Status(ctx context.Context, address string) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, "status", Selector{Address: address}.query(), nil)
}

func (p *Problem) Error() string { return p.Detail }

// call fails with a *Problem if the admin API refuses.
func call[T any](ctx context.Context, c *Client, method, endpoint string, query url.Values, body []byte) (result T, err error) {
	target := c.base.JoinPath("api/v1", endpoint)
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		// The cause alone, since the query may hold a client's key.
		return result, fmt.Errorf("no answer from %s: %w", c.base.Redacted(), errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.Header.Get(VersionHeader) == "" {
		return result, fmt.Errorf("%s answered %d, and is not weir's admin listener", c.base.Redacted(), response.StatusCode)
	}
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return result, err
	}
	if response.StatusCode != http.StatusOK {
		problem := &Problem{Status: response.StatusCode, Detail: c.base.Redacted() + " answered " + response.Status}
		_ = json.Unmarshal(answer, problem) // without a problem's body, the status must do
		return result, problem
	}
	return result, json.Unmarshal(answer, &result)
}

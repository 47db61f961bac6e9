package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/weirlimit/weir/config"
	"github.com/weirlimit/weir/internal/adminapi"
	"github.com/weirlimit/weir/internal/duration"
	"github.com/weirlimit/weir/internal/netset"
)

// adminFlags are shared by the commands that ask a running weir.
type adminFlags struct {
	Admin string `placeholder:"URL" env:"WEIR_ADMIN_URL" help:"The admin listener (default http://127.0.0.1:8082). Its token is read from WEIR_ADMIN_TOKEN."`
	JSON  bool   `help:"Print JSON."`
}

// askAdmin prints what ask returns, as JSON or with show.
func askAdmin[T any](flags adminFlags, con *console, ask func(*adminapi.Client) (T, error), show func(io.Writer, T)) error {
	client, err := adminapi.NewClient(cmp.Or(flags.Admin, config.DefaultAdminListen), os.Getenv("WEIR_ADMIN_TOKEN"))
	if err != nil {
		return usageError{fmt.Errorf("--admin: %w", err)}
	}
	answer, err := ask(client)
	if err != nil {
		return explainAdminError(err)
	}
	if flags.JSON {
		return json.NewEncoder(con.stdout).Encode(answer)
	}
	out := bufio.NewWriter(con.stdout)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	show(table, answer)
	return errors.Join(table.Flush(), out.Flush())
}

func explainAdminError(err error) error {
	problem, answered := errors.AsType[*adminapi.Problem](err)
	switch {
	case !answered:
		return fmt.Errorf("%w; give --admin the address from the rules file's admin section, or from weir serve --admin", err)
	case problem.Status == http.StatusUnauthorized:
		return fmt.Errorf("%w; set WEIR_ADMIN_TOKEN", err)
	case problem.Status == http.StatusBadRequest:
		return usageError{err}
	}
	return err
}

func checkAddress(address string) error {
	if _, err := netset.Parse(strings.TrimSpace(address)); err != nil {
		return usageError{err}
	}
	return nil
}

type bansCmd struct {
	Rule  string     `placeholder:"NAME" help:"List only the bans of this rule."`
	Flags adminFlags `embed:""`
}

func (c *bansCmd) Run(ctx context.Context, con *console) error {
	return askAdmin(c.Flags, con, func(client *adminapi.Client) ([]adminapi.Ban, error) {
		return client.Bans(ctx, adminapi.Selector{Rule: c.Rule})
	}, func(w io.Writer, bans []adminapi.Ban) {
		if len(bans) == 0 {
			fmt.Fprintln(w, "No bans.")
		}
		printBans(w, bans)
	})
}

type banCmd struct {
	Address string        `arg:"" help:"An address or a CIDR."`
	For     time.Duration `default:"1h" help:"How long the ban lasts."`
	Flags   adminFlags    `embed:""`
}

func (c *banCmd) Run(ctx context.Context, con *console) error {
	if err := checkAddress(c.Address); err != nil {
		return err
	}
	return askAdmin(c.Flags, con, func(client *adminapi.Client) (adminapi.BanResult, error) {
		ban, err := client.Ban(ctx, adminapi.BanRequest{Address: c.Address, For: c.For.String()})
		if ban.Warning != "" {
			fmt.Fprintln(con.stderr, "weir: warning:", ban.Warning)
		}
		return ban, err
	}, func(w io.Writer, ban adminapi.BanResult) {
		fmt.Fprintf(w, "Banned %s for %s, until %s.\n", ban.Address, duration.Format(c.For), ban.Until.Local().Format(time.DateTime+" MST"))
	})
}

type unbanCmd struct {
	Address string     `arg:"" optional:"" help:"An address or a CIDR."`
	Rule    string     `placeholder:"NAME" help:"With --key, free a client that this rule does not key by its address."`
	Key     string     `placeholder:"KEY" help:"The key as the client sends it, or as weir bans shows it."`
	Flags   adminFlags `embed:""`
}

func (c *unbanCmd) Run(ctx context.Context, con *console) error {
	if byKey := c.Rule != ""; byKey != (c.Key != "") || byKey == (c.Address != "") {
		return usageError{errors.New("give either an address, or both --rule and --key")}
	}
	if err := checkAddress(c.Address); c.Address != "" && err != nil {
		return err
	}
	return askAdmin(c.Flags, con, func(client *adminapi.Client) (adminapi.UnbanResult, error) {
		return client.Unban(ctx, adminapi.Selector{Address: c.Address, Rule: c.Rule, Key: c.Key})
	}, func(w io.Writer, result adminapi.UnbanResult) {
		if len(result.Lifted) == 0 {
			fmt.Fprintln(w, "There was no ban to lift. Any counters of the client are reset.")
			return
		}
		fmt.Fprintf(w, "Lifted %s:\n", counted(len(result.Lifted), "ban"))
		printBans(w, result.Lifted)
	})
}

type statusCmd struct {
	Address string     `arg:"" help:"An address or a CIDR."`
	Flags   adminFlags `embed:""`
}

func (c *statusCmd) Run(ctx context.Context, con *console) error {
	if err := checkAddress(c.Address); err != nil {
		return err
	}
	return askAdmin(c.Flags, con, func(client *adminapi.Client) (adminapi.Status, error) {
		return client.Status(ctx, c.Address)
	}, printStatus)
}

func printStatus(w io.Writer, status adminapi.Status) {
	if len(status.Bans) == 0 {
		fmt.Fprintf(w, "%s is not banned.\n", status.Address)
	} else {
		fmt.Fprintf(w, "%s has %s:\n", status.Address, counted(len(status.Bans), "ban"))
		printBans(w, status.Bans)
	}
	if status.Denied {
		fmt.Fprintln(w, "It is on the deny list, so every request is refused.")
	}
	if status.Allowed {
		fmt.Fprintln(w, "It is on the allow list, so only a manual ban stops it.")
	}
	if len(status.Counters) > 0 {
		fmt.Fprintln(w, "\nRULE\tLIMIT\tREMAINING\tRISES IN")
	}
	for _, c := range status.Counters {
		rule := printable(c.Rule)
		if c.Shadow {
			rule += " (shadow)"
		}
		fmt.Fprintf(w, "%s\t%s\t%d\t%s\n", rule, c.Limit, c.Remaining, timeLeft(c.ResetSeconds))
	}
}

func printBans(w io.Writer, bans []adminapi.Ban) {
	if len(bans) > 0 {
		fmt.Fprintln(w, "ADDRESS\tRULE\tLEFT\tOFFENCE\tKEY")
	}
	for _, ban := range bans {
		rule, offence, key := "(manual)", "-", "-"
		if !ban.Manual {
			rule, offence, key = printable(ban.Rule), strconv.Itoa(ban.Offence), printable(ban.Key)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", cmp.Or(ban.Address, "-"), rule, timeLeft(ban.SecondsLeft), offence, key)
	}
}

// timeLeft writes seconds in their two largest units.
func timeLeft(seconds int64) string {
	const minute, hour, day = 60, 3600, 86400
	switch {
	case seconds <= 0:
		return "-"
	case seconds < minute:
		return fmt.Sprintf("%ds", seconds)
	case seconds < hour:
		return fmt.Sprintf("%dm%02ds", seconds/minute, seconds%minute)
	case seconds < day:
		return fmt.Sprintf("%dh%02dm", seconds/hour, seconds%hour/minute)
	}
	return fmt.Sprintf("%dd%02dh", seconds/day, seconds%day/hour)
}

// printable quotes text that a terminal would otherwise act on.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

package bench

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	goredis "github.com/redis/go-redis/v9"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/internal/testenv/redistest"
	"github.com/weirlimit/weir/store/redis"
)

// BenchmarkRedis has each library admit 10,000 keys in turn, on a Redis of its own.
func BenchmarkRedis(b *testing.B) {
	const keys = 10_000
	for _, callers := range []int{64, 1} {
		for _, rate := range weir.Rates("100/s", "1000000/h") {
			for _, library := range redisLibraries {
				b.Run(fmt.Sprintf("callers=%d,limit=%s/%s", callers, rateName(rate), library.name), func(b *testing.B) {
					server := redistest.Start(b)
					wantLimiting(b, func(rate weir.Rate) allowFunc { return library.open(b, server.Addr, rate, 1) })
					allow := library.open(b, server.Addr, rate, callers)
					warm(b, allow, callers, 4*callers) // opens connections and loads scripts
					bytesBefore, secondsBefore := info(server, "used_memory"), info(server, "used_cpu_sys|used_cpu_user")
					told := drive(b, allow, callers, keys)
					told.wantAllAdmitted(b)
					b.ReportMetric(float64(told.asked)/float64(server.ScriptCalls()), "per-call")
					b.ReportMetric((info(server, "used_cpu_sys|used_cpu_user")-secondsBefore)*1e6/float64(told.asked), "redis-µs")
					if held := info(server, "db0:keys"); callers == 1 && rate.Window == time.Hour && held >= keys {
						b.ReportMetric((info(server, "used_memory")-bytesBefore)/held, "bytes/client")
					}
				})
			}
		}
	}
	for _, library := range redisLibraries {
		b.Run("flood/"+library.name, func(b *testing.B) {
			allow := library.open(b, redistest.Start(b).Addr, weir.Rate{Count: 10, Window: time.Hour}, 64)
			if told := drive(b, allow, 64, 1); told.admitted != 10 {
				b.Errorf("%d were admitted under 10/h", told.admitted)
			}
		})
	}
}

// BenchmarkShards has 64 callers decide on a Cluster of three primaries. A crossing
// has a rule for the client and one for everyone, which mostly lie on two shards.
func BenchmarkShards(b *testing.B) {
	own := weir.Rule{Name: "own", Direct: true, Key: []string{"value:client"}, Limit: weir.Rates("1000000/h")}
	all := weir.Rule{Name: "all", Direct: true, Key: []string{"global"}, Limit: []weir.Rate{plenty}}
	for race, rules := range [][]weir.Rule{{own}, {own, all}} {
		for _, shards := range []int{3, 1} {
			b.Run(fmt.Sprintf("%s/shards=%d", []string{"one-client", "crossing"}[race], shards), func(b *testing.B) {
				nodes := redistest.StartCluster(b)
				shared, err := redis.New(redis.Options{URL: nodes[0].URL(), Shards: shards})
				if err != nil {
					b.Fatal(err)
				}
				lim, names := openLimiter(b, shared, rules, withDashboard), []string{"own", "all"}[:len(rules)]
				allow := func(ctx context.Context, key string) (bool, error) {
					d, err := lim.Decide(ctx, weir.Request{Rules: names, Values: map[string]string{"client": key}})
					return d.Allowed, err
				}
				warm(b, allow, 64, 10_000)
				spent := make([]float64, len(nodes))
				readCPU := func() {
					for i, node := range nodes {
						spent[i] = info(node, "used_cpu_sys|used_cpu_user") - spent[i]
					}
				}
				readCPU()
				told := drive(b, allow, 64, 10_000)
				readCPU()
				told.wantAllAdmitted(b)
				total := spent[0] + spent[1] + spent[2]
				b.ReportMetric(total*1e6/float64(told.asked), "redis-µs")
				b.ReportMetric(100*slices.Max(spent)/total, "%-busiest")
			})
		}
	}
}

// info adds up the fields of INFO whose names match.
func info(server *redistest.Server, names string) (total float64) {
	for _, match := range regexp.MustCompile(`(?m)^(?:`+names+`)[:=]([\d.]+)`).FindAllStringSubmatch(server.Do("INFO")[0], -1) {
		value, _ := strconv.ParseFloat(match[1], 64)
		total += value
	}
	return total
}

var redisLibraries = []struct {
	name string
	open func(b *testing.B, addr string, rate weir.Rate, callers int) allowFunc
}{{"weir", weirOnRedis}, {"ulule", ululeOnRedis}, {"redis_rate", redisRateOnRedis}}

func weirOnRedis(b *testing.B, addr string, rate weir.Rate, _ int) allowFunc {
	shared, err := redis.New(redis.Options{URL: "redis://" + addr})
	if err != nil {
		b.Fatal(err)
	}
	return openWeir(b, shared, rate, withDashboard)
}

// peerClient has an open connection for every caller, so none waits for the pool.
func peerClient(b *testing.B, addr string, callers int) *goredis.Client {
	client := goredis.NewClient(&goredis.Options{Addr: addr, PoolSize: callers, MinIdleConns: callers})
	b.Cleanup(func() { _ = client.Close() })
	return client
}

func ululeOnRedis(b *testing.B, addr string, rate weir.Rate, callers int) allowFunc {
	shared, err := ululeredis.NewStore(peerClient(b, addr, callers))
	if err != nil {
		b.Fatal(err)
	}
	return ululeOn(shared, rate)
}

func redisRateOnRedis(b *testing.B, addr string, rate weir.Rate, callers int) allowFunc {
	lim := redis_rate.NewLimiter(peerClient(b, addr, callers))
	limit := redis_rate.Limit{Rate: rate.Count, Burst: rate.Count, Period: rate.Window}
	return func(ctx context.Context, key string) (bool, error) {
		result, err := lim.Allow(ctx, key, limit)
		return err == nil && result.Allowed > 0, err
	}
}

package redistest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/weirlimit/weir/internal/testenv"
)

// SetName is the name under which the Sentinels know their primary.
const SetName = "weir"

// Sentinels is a primary, its replica, and the Sentinels that watch them.
type Sentinels struct {
	Primary, Replica *Server
	Sentinels        []*Server
}

// StartSentinels returns a set of three Sentinels that is ready to fail over.
func StartSentinels(t testing.TB) *Sentinels {
	t.Helper()
	set := &Sentinels{Primary: Start(t, "--repl-diskless-sync-delay", "0")}
	set.Replica = Start(t, "--replicaof", "127.0.0.1", set.Primary.Port(), "--repl-diskless-sync-delay", "0")
	set.Replica.Await("master_link_status:up", "INFO", "replication")
	for range 3 {
		set.Sentinels = append(set.Sentinels, StartSentinel(t, set.Primary.Port()))
	}
	for _, sentinel := range set.Sentinels {
		sentinel.Await("num-other-sentinels 2", "SENTINEL", "MASTER", SetName)
		sentinel.Await("master-link-status ok", "SENTINEL", "REPLICAS", SetName)
	}
	return set
}

// StartSentinel returns a Sentinel, with further arguments, that watches the primary on a port.
func StartSentinel(t testing.TB, primaryPort string, args ...string) *Server {
	t.Helper()
	file := filepath.Join(t.TempDir(), "sentinel.conf")
	settings := fmt.Sprintf("sentinel monitor %[1]s 127.0.0.1 %[2]s 2\nsentinel down-after-milliseconds %[1]s 1000\nsentinel failover-timeout %[1]s 3000\n", SetName, primaryPort)
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	sentinel := &Server{Addr: testenv.FreeAddr(t), t: t}
	sentinel.args = append([]string{file, "--sentinel", "--bind", "127.0.0.1", "--port", sentinel.Port()}, args...)
	sentinel.Restart()
	return sentinel
}

// URL names all the Sentinels.
func (set *Sentinels) URL() string {
	return fmt.Sprintf("%s?master_set=%s&addr=%s&addr=%s", set.Sentinels[0].URL(), SetName, set.Sentinels[1].Addr, set.Sentinels[2].Addr)
}

// StartCluster returns the three primaries of a Cluster that is ready for use.
func StartCluster(t testing.TB) []*Server {
	t.Helper()
	const primaries = 3
	var nodes []*Server
	for i := range primaries {
		node := startClusterNode(t)
		node.TakeSlots(i, primaries)
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		for _, other := range nodes {
			node.Do("CLUSTER", "MEET", "127.0.0.1", other.Port())
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		node.Await("cluster_state:ok", "CLUSTER", "INFO")
	}
	return nodes
}

// TakeSlots gives a Cluster node one of so many equal parts of the slots, counting from 0.
func (s *Server) TakeSlots(part, parts int) {
	s.t.Helper()
	const slots = 16384
	command := []string{"CLUSTER", "ADDSLOTS"}
	for slot := part * slots / parts; slot < (part+1)*slots/parts; slot++ {
		command = append(command, strconv.Itoa(slot))
	}
	s.Do(command...)
}

// AddClusterReplica returns a replica of primary, once it has the data and
// all of nodes know it.
func AddClusterReplica(t testing.TB, primary *Server, nodes []*Server) *Server {
	t.Helper()
	replica := startClusterNode(t)
	for _, node := range nodes {
		replica.Do("CLUSTER", "MEET", "127.0.0.1", node.Port())
	}
	replica.Await("OK", "CLUSTER", "REPLICATE", primary.Do("CLUSTER", "MYID")[0])
	replica.Await("master_link_status:up", "INFO", "replication")
	replica.Await("cluster_state:ok", "CLUSTER", "INFO")
	for _, node := range nodes {
		node.Await(replica.Do("CLUSTER", "MYID")[0]+` \S+ slave`, "CLUSTER", "NODES")
	}
	return replica
}

// A node's bus is 10000 ports higher, where FreePort gives out none.
func startClusterNode(t testing.TB) *Server {
	t.Helper()
	return Start(t, "--cluster-enabled", "yes", "--repl-diskless-sync-delay", "0")
}

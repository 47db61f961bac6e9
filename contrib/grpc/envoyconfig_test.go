package weirgrpc_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	bootstrap "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/goccy/go-yaml"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/weirlimit/weir/internal/testenv"
)

func shipped(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), "deploy", "envoy", name))
	must(t, err)
	return string(text)
}

// validate also looks inside each typed_config, where a message's own validator stops.
func validate(config string) error {
	text, err := yaml.YAMLToJSON([]byte(config))
	if err != nil {
		return err
	}
	parsed := new(bootstrap.Bootstrap)
	if err := protojson.Unmarshal(text, parsed); err != nil {
		return err
	}
	return protorange.Range(parsed.ProtoReflect(), func(path protopath.Values) error {
		if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if checked, ok := message.Interface().(interface{ ValidateAll() error }); ok {
				return checked.ValidateAll()
			}
		}
		return nil
	})
}

func TestEnvoyConfigsAreValid(t *testing.T) {
	t.Parallel()
	for name, required := range map[string]string{"ext_authz.yaml": ", timeout: 1s", "ratelimit.yaml": "domain: site"} {
		must(t, validate(shipped(t, name)))
		if validate(strings.Replace(shipped(t, name), required, "", 1)) == nil {
			t.Errorf("%s is valid without %q", name, required)
		}
	}
}

// protoset writes the service's protos as grpcurl reads them.
func protoset(t *testing.T) string {
	set, seen := new(descriptorpb.FileDescriptorSet), map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if !seen[file.Path()] {
			seen[file.Path()] = true
			for i := range file.Imports().Len() {
				add(file.Imports().Get(i))
			}
			set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
		}
	}
	add(rls.File_envoy_service_ratelimit_v3_rls_proto)
	data, err := proto.Marshal(set)
	must(t, err)
	path := filepath.Join(t.TempDir(), "rls.protoset")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

// The entries are those that ratelimit.yaml has Envoy send.
func TestGrpcurlAsksUnderTheShippedRules(t *testing.T) {
	t.Parallel()
	grpcurl, addr := testenv.Program(t, "grpcurl"), startWeir(t, strings.Replace(shipped(t, "weir.yaml"), "check: {}", "check: {listen: ADDR}", 1))
	s := limitService{t, rls.NewRateLimitServiceClient(dial(t, addr))}
	s.want(question(entries(here, "method=GET", "host=site.example", "path=/api/items?a=b", "x-api-key=k")), "OK: [OK api 9]")
	s.want(question(entries("remote_address=2001:db8::1", "method=PUT", "host=site.example", "path=/api/a", "x-api-key=k")), "OK: [OK api 8]")
	login := question(costing(5, here, "method=POST", "host=site.example", "path=/login"))
	s.want(login, "OK: [OK login 0]")

	output, err := exec.CommandContext(t.Context(), grpcurl, "-plaintext", "-protoset", protoset(t), "-d", protojson.Format(login),
		addr, "envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit").CombinedOutput()
	answer := new(rls.RateLimitResponse)
	if err != nil || protojson.Unmarshal(output, answer) != nil {
		t.Fatalf("grpcurl: %v\n%s", err, output)
	}
	equal(t, "code", answer.GetOverallCode(), rls.RateLimitResponse_OVER_LIMIT)
	equal(t, "wait", headerOf(answer, "retry-after"), "600")
}

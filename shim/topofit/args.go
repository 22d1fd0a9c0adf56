package topofit

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"topofit.io/shim/internal/link"
)

// The framework lets no pod wait longer in Permit.
const maxGangTimeout = 15 * time.Minute

// Args is the plugin's entry in a profile's pluginConfig.
type Args struct {
	metav1.TypeMeta `json:",inline"`
	// Address is the service's host:port. Several, separated by commas, are tried in turn until one leads.
	Address string `json:"address"`
	// CAFile, CertFile and KeyFile are for TLS, which is used beyond loopback unless Plaintext is set.
	CAFile    string `json:"caFile"`
	CertFile  string `json:"certFile"`
	KeyFile   string `json:"keyFile"`
	Plaintext bool   `json:"plaintext"`
	// GangTimeout is how long a gang may take to be bound once it is placed, and how long it may then stay partial.
	GangTimeout metav1.Duration `json:"gangTimeout"`
	// CallTimeout is the longest that a silent service can delay other pods.
	CallTimeout metav1.Duration `json:"callTimeout"`
	// OperatorEvicts leaves the deletion of owned pods to `topofit operator`, which keeps their workloads from failing.
	OperatorEvicts bool `json:"operatorEvicts"`
}

func readArgs(config runtime.Object) (Args, error) {
	args := Args{
		Address:     "127.0.0.1:7443",
		GangTimeout: metav1.Duration{Duration: time.Minute},
		CallTimeout: metav1.Duration{Duration: 5 * time.Second},
	}
	if raw, ok := config.(*runtime.Unknown); ok {
		if err := yaml.UnmarshalStrict(raw.Raw, &args); err != nil {
			return args, fmt.Errorf("args: %w", err)
		}
	}
	if timeout := args.GangTimeout.Duration; timeout < time.Second || timeout > maxGangTimeout {
		return args, fmt.Errorf("gangTimeout must be from 1s to %s, not %s", maxGangTimeout, timeout)
	}
	if timeout := args.CallTimeout.Duration; timeout < 100*time.Millisecond || timeout > time.Minute {
		return args, fmt.Errorf("callTimeout must be from 100ms to 1m, not %s", timeout)
	}
	return args, args.link().Check()
}

func (args Args) link() link.Config {
	return link.Config{
		Servers:     strings.Split(strings.ReplaceAll(args.Address, " ", ""), ","),
		CAFile:      args.CAFile,
		CertFile:    args.CertFile,
		KeyFile:     args.KeyFile,
		Plaintext:   args.Plaintext,
		CallTimeout: args.CallTimeout.Duration,
	}
}

// Command kubelet-oracle is for tests. It runs the kubelet's own topology, CPU, memory and device managers on imagined
// machines, and answers one JSON request per line of standard input with one line of standard output.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
)

// request has any of Boot, Admit, Start and Remove, which are done in that order. Every answer has the report.
type request struct {
	Node   string    `json:"node"`
	Boot   *machine  `json:"boot"`
	Admit  *v1.Pod   `json:"admit"`
	Start  types.UID `json:"start"`
	Remove types.UID `json:"remove"`
}

type response struct {
	Error string `json:"error,omitempty"`
	*verdict
	report
}

func main() {
	klog.SetLogger(logr.Discard())
	if err := serve(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve(in io.Reader, out io.Writer) error {
	kubelets := map[string]*kubelet{}
	requests, responses := json.NewDecoder(bufio.NewReader(in)), json.NewEncoder(out)
	for {
		var next request
		if err := requests.Decode(&next); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		answer, err := handle(kubelets, next)
		if err != nil {
			answer.Error = err.Error()
		}
		if err := responses.Encode(answer); err != nil {
			return err
		}
	}
}

func handle(kubelets map[string]*kubelet, next request) (answer response, err error) {
	if next.Boot != nil {
		if kubelets[next.Node], err = boot(*next.Boot); err != nil {
			return answer, err
		}
	}
	k := kubelets[next.Node]
	if k == nil {
		return answer, fmt.Errorf("node %q has not been booted", next.Node)
	}
	if next.Admit != nil {
		answer.verdict = k.admit(next.Admit)
	}
	k.start(next.Start)
	k.remove(next.Remove)
	answer.report = k.report()
	return answer, nil
}

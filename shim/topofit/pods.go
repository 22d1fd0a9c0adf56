package topofit

import (
	"encoding/json"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
)

// podCache reads the scheduler's informer, which hides finished pods, by the service's ids.
type podCache struct {
	corelisters.PodLister
}

func idOf(pod *v1.Pod) string {
	return pod.Namespace + "/" + pod.Name
}

func (c podCache) named(id string) *v1.Pod {
	namespace, name, _ := strings.Cut(id, "/")
	pod, _ := c.Pods(namespace).Get(name)
	return pod
}

// live returns nil for a pod that is gone, on its way out, or replaced by another of its name.
func (c podCache) live(id string, uid types.UID) *v1.Pod {
	if pod := c.named(id); pod != nil && pod.UID == uid && pod.DeletionTimestamp == nil {
		return pod
	}
	return nil
}

func (c podCache) unbound(id string) *v1.Pod {
	if pod := c.named(id); pod != nil && pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil {
		return pod
	}
	return nil
}

func jsonOf(pod *v1.Pod) string {
	// A Pod has no field that can fail to encode.
	text, _ := json.Marshal(pod)
	return string(text)
}

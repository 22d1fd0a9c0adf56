package topofit

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	pb "topofit.io/shim/internal/topofitv1"
)

const (
	// allocatedBy names the writer of a claim's allocation, which takes it back if no pod comes to use it.
	allocatedBy       = "topofit.io/allocated-by"
	allocationWorkers = 16
	withdrawInterval  = 500 * time.Millisecond
	// DynamicResources reads a pod's claims earlier in a cycle than this plugin runs, and must have found them allocated.
	cycleMargin = 20 * time.Millisecond
)

var errTaken = errors.New("another claim has one of the devices")

func (p *plan) awaitsAllocations(now time.Time) bool {
	return p.allocating || now.Sub(p.allocatedAt) < cycleMargin
}

func (store *planStore) awaitsAllocations(s *seat, now time.Time) bool {
	store.mu.Lock()
	defer store.mu.Unlock()
	return s.stage == planned && s.plan.awaitsAllocations(now)
}

// unallocated returns the seats whose claims are still to be written, and notes the plans that have none left.
func (store *planStore) unallocated(now time.Time) (seats []*seat) {
	store.mu.Lock()
	defer store.mu.Unlock()
	for _, p := range store.plans {
		if !p.allocating {
			continue
		}
		before := len(seats)
		for _, s := range p.seats {
			if !s.allocated && s.stage != bound {
				seats = append(seats, s)
			}
		}
		p.allocating, p.allocatedAt = len(seats) > before, now
	}
	return seats
}

// allocationsOf returns none for a seat that is being given up.
func (store *planStore) allocationsOf(s *seat) (*plan, []*pb.ClaimAllocation) {
	store.mu.Lock()
	defer store.mu.Unlock()
	if s.lost != "" || s.plan.revising {
		return nil, nil
	}
	return s.plan, s.allocations
}

func (store *planStore) setAllocated(s *seat, p *plan) {
	store.mu.Lock()
	defer store.mu.Unlock()
	s.allocated = s.allocated || s.plan == p
}

// allocate writes the planned devices into the claims. The service checks the outcome when the plan is confirmed.
func (p *Plugin) allocate() {
	seats := p.plans.unallocated(time.Now())
	var taken sets.Set[structured.DeviceID]
	if len(seats) > 0 && p.claims != nil {
		// These include what this scheduler has chosen by first fit and has yet to write, which the service cannot know.
		taken, _ = p.claims.ListAllAllocatedDevices()
	}
	workqueue.ParallelizeUntil(p.ctx, allocationWorkers, len(seats), func(i int) {
		plan, allocations := p.plans.allocationsOf(seats[i])
		pod := p.pods.live(seats[i].pod, seats[i].uid)
		if plan != nil && pod != nil && (p.claims == nil || p.allocateAll(plan, pod, allocations, taken)) {
			p.plans.setAllocated(seats[i], plan)
		}
	})
}

// allocateAll writes nothing until all of the pod's claims exist, since the scheduler does not try the pod before.
func (p *Plugin) allocateAll(plan *plan, pod *v1.Pod, allocations []*pb.ClaimAllocation, taken sets.Set[structured.DeviceID]) (done bool) {
	claims := map[string]*resourceapi.ResourceClaim{}
	for _, entry := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &entry)
		if err == nil && name != nil {
			claims[entry.Name], err = p.claims.Get(pod.Namespace, *name)
		}
		if err != nil {
			return false
		}
	}
	for _, planned := range allocations {
		claim := claims[planned.Claim]
		if claim == nil || claim.Status.Allocation != nil {
			continue
		}
		if !p.stillHolds(plan, pod) {
			return false
		}
		if err := p.write(claim.DeepCopy(), planned.Allocation, taken); err != nil {
			if !isStale(err) && !errors.Is(err, errTaken) {
				klog.FromContext(p.ctx).Error(err, "Could not allocate a claim", "claim", klog.KObj(claim))
				time.Sleep(bindRetryInterval)
			}
			return false
		}
	}
	return true
}

// stillHolds asks the service whether the pod's devices have been taken since they were planned.
func (p *Plugin) stillHolds(plan *plan, pod *v1.Pod) bool {
	session, err := p.link.Session()
	if err == nil {
		_, err = session.Confirm(&pb.ConfirmRequest{Reservation: plan.id, Pods: []string{idOf(pod)}, WithAllocations: true})
	}
	p.releaseIfEnded(plan, err)
	return err == nil
}

// write annotates the claim first, so that no crash leaves an allocation that nobody would take back.
// Both updates are conditional on the claim's version.
func (p *Plugin) write(claim *resourceapi.ResourceClaim, planned string, taken sets.Set[structured.DeviceID]) error {
	var allocation resourceapi.AllocationResult
	if err := json.Unmarshal([]byte(planned), &allocation); err != nil {
		return err
	}
	for _, result := range allocation.Devices.Results {
		isExclusive := result.ShareID == nil && !ptr.Deref(result.AdminAccess, false)
		if isExclusive && taken.Has(structured.MakeDeviceID(result.Driver, result.Pool, result.Device)) {
			return errTaken
		}
	}
	for _, config := range claim.Spec.Devices.Config {
		allocation.Devices.Config = append(allocation.Devices.Config, resourceapi.DeviceAllocationConfiguration{
			Source: resourceapi.AllocationConfigSourceClaim, Requests: config.Requests, DeviceConfiguration: config.DeviceConfiguration,
		})
	}
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, allocatedBy, p.writer())
	if !slices.Contains(claim.Finalizers, resourceapi.Finalizer) {
		claim.Finalizers = append(claim.Finalizers, resourceapi.Finalizer)
	}
	client := p.handle.ClientSet().ResourceV1().ResourceClaims(claim.Namespace)
	claim, err := client.Update(p.ctx, claim, metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	claim.Status.Allocation = &allocation
	if claim, err = client.UpdateStatus(p.ctx, claim, metav1.UpdateOptions{}); err == nil {
		// This fails only if the informer is ahead already.
		_ = p.claims.AssumeClaimAfterAPICall(claim)
	}
	return err
}

// writer tells this profile's allocations from those of another profile, and from the operator's.
func (p *Plugin) writer() string {
	if profile, ok := p.handle.(interface{ ProfileName() string }); ok {
		return "scheduler/" + profile.ProfileName()
	}
	return "scheduler"
}

// withdrawAllocations undoes the allocations whose pods have all gone or been refused. It needs no memory of their plans.
// A pod that has had no answer yet keeps its own, so a scheduler that has just started, or does not lead, undoes none.
func (p *Plugin) withdrawAllocations() {
	claims, _ := p.claims.List()
	writer := p.writer()
	claims = slices.DeleteFunc(claims, func(claim *resourceapi.ResourceClaim) bool {
		return claim.Annotations[allocatedBy] != writer || slices.ContainsFunc(claim.Status.ReservedFor,
			func(user resourceapi.ResourceClaimConsumerReference) bool {
				pod := p.pods.live(claim.Namespace+"/"+user.Name, user.UID)
				return pod == nil || !p.isTurnedAway(pod)
			})
	})
	if len(claims) == 0 {
		return
	}
	wanted := sets.New[string]()
	pods, _ := p.pods.List(labels.Everything())
	for _, pod := range pods {
		for _, entry := range pod.Spec.ResourceClaims {
			if name, _, _ := resourceclaim.Name(pod, &entry); name != nil && !p.isTurnedAway(pod) {
				wanted.Insert(pod.Namespace + "/" + *name)
			}
		}
	}
	workqueue.ParallelizeUntil(p.ctx, allocationWorkers, len(claims), func(i int) {
		if claim := claims[i]; !wanted.Has(claim.Namespace + "/" + claim.Name) {
			if err := p.withdraw(claim.DeepCopy()); err != nil && !isStale(err) {
				klog.FromContext(p.ctx).Error(err, "Could not take an allocation back", "claim", klog.KObj(claim))
			}
		}
	})
}

func (p *Plugin) isTurnedAway(pod *v1.Pod) bool {
	return pod.Spec.NodeName == "" && p.plans.seatOf(pod.UID) == nil && (pod.DeletionTimestamp != nil ||
		len(pod.Spec.SchedulingGates) > 0 || p.waitlist.isRefused(idOf(pod)) || p.attempts.isWithheld(pod))
}

func (p *Plugin) withdraw(claim *resourceapi.ResourceClaim) (err error) {
	// A scheduler that crashed may have reserved the claim for a pod, and the cache may not show that it bound the pod too.
	for _, user := range claim.Status.ReservedFor {
		pod, err := p.handle.ClientSet().CoreV1().Pods(claim.Namespace).Get(p.ctx, user.Name, metav1.GetOptions{})
		if err != nil || !p.isTurnedAway(pod) {
			return err
		}
	}
	client := p.handle.ClientSet().ResourceV1().ResourceClaims(claim.Namespace)
	if claim.Status.Allocation != nil {
		claim.Status = resourceapi.ResourceClaimStatus{}
		if claim, err = client.UpdateStatus(p.ctx, claim, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	delete(claim.Annotations, allocatedBy)
	claim.Finalizers = slices.DeleteFunc(claim.Finalizers, func(name string) bool { return name == resourceapi.Finalizer })
	_, err = client.Update(p.ctx, claim, metav1.UpdateOptions{})
	return err
}

func isStale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err)
}

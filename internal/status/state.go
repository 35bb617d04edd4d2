package status

// The states that an operator sees.
//
// A new state needs a constant and a row in states. TestEveryStateIsShownAndExplained then
// names each other file that must list it. Code that asks for one state by name, such as
// Running, takes any other for a lane that is not delivering.

// State is the one thing that a lane is doing.
type State string

// The states of a lane.
const (
	Starting State = "starting"
	Running  State = "running"
	// Waiting is for the source or for room in the spool.
	Waiting State = "waiting"
	// Retrying is an error of the target, or of the spool's disk, that may pass by itself.
	Retrying State = "retrying"
	// Blocked needs a person, and ends by itself once the cause is fixed.
	Blocked State = "blocked"
	// Halted needs a `mirrord lane` command.
	Halted State = "halted"
	Paused State = "paused"
	// Fenced lanes belong to another daemon.
	Fenced State = "fenced"
	// Promoted lanes have been failed over, and take nothing more.
	Promoted State = "promoted"
)

// Traits is how the daemon treats a lane in some state.
type Traits struct {
	State State
	// Transient lanes are tried again after a short backoff, and others once a tick.
	Transient bool
	// Stopped lanes deliver nothing until a person acts, so `run --once` does not wait for them.
	Stopped bool
	// Fault is logged as an error for each lane, and fires an alert.
	Fault bool
	// Shared tends to befall many lanes at once, and is logged in one line for all.
	Shared bool
	// Pausable lanes are changed by `mirrord lane pause`.
	Pausable bool
}

// states has the worst first.
var states = []Traits{
	{State: Halted, Stopped: true, Fault: true},
	{State: Blocked, Stopped: true, Fault: true, Pausable: true},
	{State: Retrying, Transient: true, Shared: true, Pausable: true},
	{State: Waiting, Transient: true, Shared: true, Pausable: true},
	{State: Paused, Stopped: true},
	{State: Promoted, Stopped: true},
	{State: Fenced, Shared: true},
	{State: Starting, Transient: true, Shared: true, Pausable: true},
	{State: Running, Pausable: true},
}

// States lists every state, worst first.
func States() []State {
	all := make([]State, len(states))
	for i, traits := range states {
		all[i] = traits.State
	}
	return all
}

// TraitsOf gives no trait for a state that only a later release in the fleet knows.
func TraitsOf(state State) Traits {
	for _, traits := range states {
		if traits.State == state {
			return traits
		}
	}
	return Traits{State: state}
}

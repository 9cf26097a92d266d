/* Either side may carry out a write, and exactly one does: providers/shm/tickets.h, Outbound::take_back and
 * Inbound::serve_ticketed.
 *
 * An initiator posts writes and sends to one link, and may take a write back at any moment. Its copy may
 * fail. The target polls for a while and then waits for its doorbell, and may stop for good between any two
 * steps. The initiator's consumer is asleep, so after a post only the target's bell makes it look again.
 *
 * Work takes effect once and in order, a completed write is in place, and the initiator waits only for what
 * the target alone can finish. The bells are taken as reliable: wakeup.pml checks them. */

#define STEP_CLAIM_ATOMICALLY 1
#define STEP_WAIT_FOR_THE_COPY 2
#define STEP_SKIP_WHAT_HAS_LANDED 3
#define STEP_COUNT_WHAT_IS_SKIPPED 4
#define STEP_REFUSE_THE_UNREACHABLE 5
#define STEP_ACKNOWLEDGE_AFTERWARDS 6
#define STEP_TAKE_BACK_ATOMICALLY 7
#define STEP_WAIT_FOR_EARLIER_SLOTS 8
#define STEP_COPY_BEFORE_LANDED 9
#define STEP_LEAVE_TO_THE_TARGET 10
#define STEP_RING_AFTER_FAILING 11
#define STEP_RING_AFTER_LANDING 12
#define STEP_COUNT_WHAT_THE_TARGET_DID 13
#define STEP_FREE_LATER_WORK 14
#define STEP_FREE_THE_NEXT_FLIGHT 15
#define STEP_BYPASS_ONLY_IF_CLEAR 16
#define STEP_TAKE_BACK_WHEN_RUNG 17
#define STEP_TAKE_BACK_AFTER_A_POST 18

#define POSTS 3

#define INITIATOR 0
#define TARGET 1

#define SENT 0
#define TICKET 1
#define CONSUMED 2
#define EFFECT 3 /* The number of the last work whose data has reached the target's memory. */
#define WORDS 4
#define BUFFERED 2

byte effects;

#define LANDED(address) if :: address == EFFECT -> effects++; assert(memory[EFFECT] == effects) :: else fi
#include "machine.pml"

#define TAKEN_BACK 1
#define FAULTED 2
#define STATES 4

/* The slots. */
byte work[POSTS];
bool is_write[POSTS];

bool target_rung, initiator_rung, awaited, stopped, broken;

/* For the assertions: a bit for each slot that the initiator cannot do, or can no longer. */
byte left_to_target;

/* ---- Outbound ---- */

/* The flights are the slots from `oldest` to `sent`. */
byte posted, sent, oldest, consumed, data_end, own_ticket, after[POSTS];
byte retractable; /* A bit for each slot. */

#define is_clear() (oldest == sent && consumed >= data_end)
#define ring_target(urgent) d_step { fence(INITIATOR); target_rung = target_rung || (urgent) }

inline finish_flight(counted) {
  assert(effects >= work[oldest]);
  if :: is_write[oldest] && counted -> own_ticket = own_ticket + STATES :: else fi;
  after[oldest] = 0;
  retractable = retractable & ~(1 << oldest);
  oldest++
}

inline reap() {
  d_step {
    consumed = memory[CONSUMED];
    do :: oldest < consumed -> finish_flight(with(STEP_COUNT_WHAT_THE_TARGET_DID)) :: else -> break od;
    skip
  }
}

#define may_take_back() \
  ((retractable >> oldest & 1) && (consumed >= after[oldest] || !with(STEP_WAIT_FOR_EARLIER_SLOTS)))

/* The system call is a fence. */
inline copy(number) { store(INITIATOR, EFFECT, number); fence(INITIATOR) }

inline take_back_all() {
  do
  :: atomic {
      may_take_back() && len(buffer[INITIATOR]) == 0 && memory[TICKET] == own_ticket ->
      STEP(STEP_TAKE_BACK_ATOMICALLY, memory[TICKET] = own_ticket + TAKEN_BACK)
    }
    if :: !with(STEP_TAKE_BACK_ATOMICALLY) -> memory[TICKET] = own_ticket + TAKEN_BACK :: else fi;
    if
    :: true -> /* The copy succeeds. */
      if :: !with(STEP_COPY_BEFORE_LANDED) -> store(INITIATOR, TICKET, own_ticket + STATES) :: else fi;
      copy(work[oldest]);
      STEP(STEP_COPY_BEFORE_LANDED, store(INITIATOR, TICKET, own_ticket + STATES));
      ring_target(sent != oldest + 1 && with(STEP_RING_AFTER_LANDING));
      d_step {
        finish_flight(true);
        if :: data_end == oldest && with(STEP_FREE_LATER_WORK) -> data_end = consumed :: else fi;
        if
        :: oldest < sent && after[oldest] == oldest && with(STEP_FREE_THE_NEXT_FLIGHT) -> after[oldest] = consumed
        :: else
        fi
      }
    :: atomic {
        if
        :: true -> STEP(STEP_LEAVE_TO_THE_TARGET, store(INITIATOR, TICKET, own_ticket))
        :: store(INITIATOR, TICKET, own_ticket + FAULTED)
        fi;
        retractable = retractable & ~(1 << oldest);
        left_to_target = left_to_target | 1 << oldest
      }
      ring_target(with(STEP_RING_AFTER_FAILING))
    fi
  :: !may_take_back() || (len(buffer[INITIATOR]) == 0 && memory[TICKET] != own_ticket) -> break
  od
}

inline launch(writing) {
  d_step {
    work[sent] = posted;
    is_write[sent] = writing;
    if
    :: !writing && oldest == sent -> oldest++ /* Outbound::send_at_once needs no flight. */
    :: else -> retractable = retractable | writing << sent; after[sent] = data_end
    fi;
    left_to_target = left_to_target | (!writing) << sent;
    sent++;
    data_end = sent;
    store(INITIATOR, SENT, sent)
  }
  ring_target(true)
}

inline update_need() {
  if
  :: atomic { !awaited && oldest != sent -> awaited = true } reap()
  :: else -> awaited = oldest != sent
  fi
}

/* Outbound::drain */
inline drain(takes_back) {
  reap();
  if :: takes_back -> take_back_all(); reap() :: else fi;
  update_need()
}

proctype initiator() {
end:
  do
  :: atomic { posted < POSTS -> posted++ }
    if
    :: launch(true)
    :: launch(false)
    :: is_clear() || (oldest == sent && !with(STEP_BYPASS_ONLY_IF_CLEAR)) -> copy(posted)
    fi;
    /* The post watches the target for a while, or leaves at once if its lock is wanted. */
    if :: reap(); take_back_all() :: skip fi;
    update_need();
    if :: retractable != 0 && with(STEP_TAKE_BACK_AFTER_A_POST) -> drain(true) :: else fi
  :: atomic { initiator_rung -> initiator_rung = false } drain(with(STEP_TAKE_BACK_WHEN_RUNG))
  od
}

/* ---- Inbound ---- */

inline acknowledge() {
  store(TARGET, CONSUMED, served);
  d_step { fence(TARGET); initiator_rung = initiator_rung || awaited }
}

/* Tickets::claim. The state is zero if it is granted. */
inline claim() {
  d_step {
    fence(TARGET);
    state = memory[TICKET] - ticket;
    if
    :: state == 0 ->
      left_to_target = left_to_target | 1 << served;
      STEP(STEP_CLAIM_ATOMICALLY, memory[TICKET] = ticket + STATES)
    :: else
    fi
  }
  if :: state == 0 && !with(STEP_CLAIM_ATOMICALLY) -> memory[TICKET] = ticket + STATES :: else fi
}

inline carry_out() {
  if :: !with(STEP_ACKNOWLEDGE_AFTERWARDS) -> store(TARGET, CONSUMED, served + 1) :: else fi;
  store(TARGET, EFFECT, work[served])
}

inline serve() {
  do
  :: served == memory[SENT] -> break
  :: served < memory[SENT] ->
    if
    :: !is_write[served] -> carry_out()
    :: else ->
      claim();
      if
      :: state == 0 || (state >= STATES && !with(STEP_SKIP_WHAT_HAS_LANDED)) -> carry_out()
      :: state == TAKEN_BACK && with(STEP_WAIT_FOR_THE_COPY) -> state = 0; break
      :: state == FAULTED && with(STEP_REFUSE_THE_UNREACHABLE) -> broken = true; false
      :: else
      fi
    fi;
    d_step {
      if
      :: is_write[served] && (state == 0 || with(STEP_COUNT_WHAT_IS_SKIPPED)) -> ticket = ticket + STATES
      :: else
      fi;
      state = 0;
      served++
    }
    if :: acknowledge() :: skip /* A batch is acknowledged together. */ fi
  od;
  if :: served != memory[CONSUMED] -> acknowledge() :: else fi
}

proctype target() provided (!stopped) {
  byte served, ticket, state;
  bool polling = true;
end:
  do
  :: atomic { polling || target_rung -> target_rung = false } serve()
  :: atomic { polling -> polling = false }
  od
}

proctype stopper() {
  if :: stopped = true :: skip fi
}

/* Whether a slot that is left to the target, up to the oldest flight, is still unacknowledged. */
#define waits_for_target() ((left_to_target & ((2 << oldest) - 1)) >> consumed != 0)

init {
  atomic {
    read_omitted_step();
    run initiator();
    run target();
    run stopper()
  }
  timeout;
  if
  :: stopped || broken -> assert(is_clear() || waits_for_target())
  :: else -> assert(oldest == sent && effects == POSTS)
  fi
}

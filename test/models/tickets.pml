/* Either side may carry out a write, and exactly one does: providers/shm/tickets.h, Outbound::take_back and
 * Inbound::serve_ticketed.
 *
 * An initiator posts writes and sends to one link, and may take a write back at any moment. Its copy may
 * fail. The target polls for a while and then waits for its doorbell. The initiator's consumer is asleep, so
 * after a post only the target's bell makes it look again. A share is claimed and taken back like a write.
 *
 * Work takes effect once and in order, and a completed write is in place. Wherever the target stops, the
 * initiator waits only for what the target alone can finish. Bells are reliable here: see wakeup.pml. */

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

bool target_rung, initiator_rung, awaited, broken;

/* For the assertions: a bit for each slot that the initiator cannot do, or can no longer, until the target
 * has acknowledged it and rung. */
byte left_to_target;

/* ---- Outbound ---- */

/* The flights are the slots from `oldest` to `sent`. */
byte posted, sent, oldest, consumed, data_end, own_ticket, after[POSTS];
byte retractable; /* A bit for each slot. */

#define is_clear() (oldest == sent && consumed >= data_end)
#define ring_target(urgent) fence(INITIATOR); target_rung = target_rung || (urgent)

inline finish_flight(counted) {
  assert(effects >= work[oldest]);
  if :: is_write[oldest] && counted -> own_ticket = own_ticket + STATES :: else fi;
  after[oldest] = 0;
  retractable = retractable & ~(1 << oldest);
  oldest++
}

inline reap() {
  atomic {
    consumed = memory[CONSUMED];
    do :: oldest < consumed -> finish_flight(with(STEP_COUNT_WHAT_THE_TARGET_DID)) :: else -> break od;
    skip
  }
}

#define may_take_back() \
  ((retractable >> oldest & 1) && (consumed >= after[oldest] || !with(STEP_WAIT_FOR_EARLIER_SLOTS)))

/* The system call is a fence. */
inline copy(number) { store(INITIATOR, EFFECT, number); fence(INITIATOR) }

inline land() {
  atomic {
    if :: !with(STEP_COPY_BEFORE_LANDED) -> store(INITIATOR, TICKET, own_ticket + STATES) :: else fi;
    copy(work[oldest]);
    STEP(STEP_COPY_BEFORE_LANDED, store(INITIATOR, TICKET, own_ticket + STATES))
  }
  d_step {
    ring_target(sent != oldest + 1 && with(STEP_RING_AFTER_LANDING));
    finish_flight(true);
    if :: data_end == oldest && with(STEP_FREE_LATER_WORK) -> data_end = consumed :: else fi;
    if
    :: oldest < sent && after[oldest] == oldest && with(STEP_FREE_THE_NEXT_FLIGHT) -> after[oldest] = consumed
    :: else
    fi
  }
}

inline fail_to_copy() {
  atomic {
    if
    :: true -> STEP(STEP_LEAVE_TO_THE_TARGET, store(INITIATOR, TICKET, own_ticket))
    :: store(INITIATOR, TICKET, own_ticket + FAULTED)
    fi;
    retractable = retractable & ~(1 << oldest);
    left_to_target = left_to_target | 1 << oldest
  }
  d_step { ring_target(with(STEP_RING_AFTER_FAILING)) }
}

#define finds_ticket(free) (len(buffer[INITIATOR]) == 0 && (memory[TICKET] == own_ticket) == free)

inline take_back_all() {
  do
  :: may_take_back() && finds_ticket(true) && !with(STEP_TAKE_BACK_ATOMICALLY) ->
    memory[TICKET] = own_ticket + TAKEN_BACK;
    land()
  :: d_step { may_take_back() && finds_ticket(true); memory[TICKET] = own_ticket + TAKEN_BACK }
    if :: true -> land() :: true -> fail_to_copy() fi
  :: !may_take_back() || finds_ticket(false) -> break
  od
}

inline launch(writing) {
  d_step {
    posted < POSTS;
    posted++;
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
  d_step { ring_target(true) }
}

inline update_need() {
  if
  :: d_step { !awaited && oldest != sent; awaited = true } reap();
  :: d_step { awaited || oldest == sent; awaited = oldest != sent }
  fi
}

#define waits() (oldest != sent || memory[CONSUMED] < data_end)
/* Whether the oldest flight, or a slot before it, is left to the target. */
#define waits_for_target() ((left_to_target & ((2 << oldest) - 1)) != 0)

#define may_bypass_ring() (is_clear() || (oldest == sent && !with(STEP_BYPASS_ONLY_IF_CLEAR)))

inline post() {
  if
  :: launch(true)
  :: launch(false)
  :: atomic { posted < POSTS && may_bypass_ring() -> posted++; copy(posted) }
  fi;
  /* It watches the target for a while, or leaves at once if its lock is wanted. */
  if :: reap(); take_back_all() :: skip fi;
  update_need()
}

proctype initiator() {
  bool only_reaps;
end:
  do
  :: if
    :: post();
      if :: retractable == 0 || !with(STEP_TAKE_BACK_AFTER_A_POST) -> goto end :: else fi
    :: d_step { initiator_rung; initiator_rung = false; only_reaps = !with(STEP_TAKE_BACK_WHEN_RUNG) }
    fi;
    /* Outbound::drain */
    reap();
    if :: d_step { only_reaps; only_reaps = false } :: !only_reaps -> take_back_all() fi;
    reap();
    update_need()
  /* If the target stopped here, this is how things would stay. */
  :: d_step { !initiator_rung && waits() && !waits_for_target(); assert(!waits()) }
  od
}

/* ---- Inbound ---- */

inline acknowledge() {
  store(TARGET, CONSUMED, served);
  d_step {
    fence(TARGET);
    initiator_rung = initiator_rung || awaited;
    left_to_target = left_to_target >> served << served
  }
}

/* Tickets::claim. The state is zero if it is granted. */
inline claim() {
  d_step {
    served < memory[SENT] && is_write[served] && len(buffer[TARGET]) == 0;
    state = memory[TICKET] - ticket;
    if
    :: state == 0 ->
      left_to_target = left_to_target | 1 << served;
      STEP(STEP_CLAIM_ATOMICALLY, memory[TICKET] = ticket + STATES)
    :: else
    fi
  }
}

inline count_slot() {
  if
  :: is_write[served] && (state == 0 || with(STEP_COUNT_WHAT_IS_SKIPPED)) -> ticket = ticket + STATES
  :: else
  fi;
  state = 0;
  served++
}

inline carry_out() {
  if
  :: state == 0 && is_write[served] && !with(STEP_CLAIM_ATOMICALLY) -> memory[TICKET] = ticket + STATES
  :: else
  fi;
  if :: !with(STEP_ACKNOWLEDGE_AFTERWARDS) -> store(TARGET, CONSUMED, served + 1) :: else fi;
  store(TARGET, EFFECT, work[served]);
  count_slot()
}

inline serve() {
  do
  :: served == memory[SENT] -> break
  :: if
    :: atomic { served < memory[SENT] && !is_write[served] -> carry_out() }
    :: claim();
      atomic {
        if
        :: state == 0 || (state >= STATES && !with(STEP_SKIP_WHAT_HAS_LANDED)) -> carry_out()
        :: state == TAKEN_BACK && with(STEP_WAIT_FOR_THE_COPY) -> state = 0; break
        :: state == FAULTED && with(STEP_REFUSE_THE_UNREACHABLE) -> broken = true; false
        :: else -> count_slot()
        fi
      }
    fi;
    if :: acknowledge() :: skip /* A batch is acknowledged together. */ fi
  od;
  if :: served != memory[CONSUMED] -> acknowledge() :: else fi
}

proctype target() {
  byte served, ticket, state;
  bool polling = true;
end:
  do
  :: d_step { polling || target_rung; target_rung = false } serve()
  :: d_step { polling; polling = false }
  od
}

init {
  atomic {
    read_omitted_step();
    run initiator();
    run target()
  }
  timeout;
  assert(broken || (oldest == sent && effects == POSTS))
}

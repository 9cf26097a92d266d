/* No wake-up is lost on dapple-shm: providers/shm/bell.cpp, half.cpp and source.cpp, and dapl/events/evd_waiter.cpp.
 *
 * A sender publishes messages to one half of a link. The consumer of that half's EVD polls, waits, attaches
 * a CNO, changes the half's need, closes the link or goes away for good, in any order. Wherever things come
 * to rest, every message that cannot keep has been served, and no thread is asleep on a queued event. */

#define STEP_RING_FENCE 1
#define STEP_MARK 2
#define STEP_MARK_THE_WORD 3
#define STEP_MARK_BEFORE_ITS_WORD 4
#define STEP_CLEAR_THE_FUTEX 5
#define STEP_WAKE_THE_FUTEX 6
#define STEP_CLEAR_AND_WAKE_AT_ONCE 7
#define STEP_DOORBELL 8
#define STEP_REARM_THE_DOORBELL 9
#define STEP_REARM_BEFORE_DRAINING 10
#define STEP_SET_THE_FUTEX_FIRST 11
#define STEP_PUBLISH_THE_ATTENDANCE 12
#define STEP_ATTENDANCE_FENCE 13
#define STEP_DRAIN_BEFORE_SLEEP 14
#define STEP_STAND_DOWN 15
#define STEP_DRAIN_ON_LEAVING 16
#define STEP_DRAIN_ON_WATCHING 17
#define STEP_NOTIFY_THE_WAITER 18
#define STEP_CHECK_ATTENDANCE 19
#define STEP_DRAIN_FOR_THE_ABSENT 20
#define STEP_STOP_STREAMING_UNATTENDED 21
#define STEP_STOP_STREAMING_COOLED 22
#define STEP_STOP_STREAMING_IN_NEED 23
#define STEP_STREAM_ONLY_IF_UNTOLD 24
#define STEP_REMOTE_FENCE 25
#define STEP_COOLING_FENCE 26
#define STEP_DRAIN_THE_COOLED 27
#define STEP_NEED_FENCE 28
#define STEP_LOOK_AFTER_RAISING 29
#define STEP_CLOSING_FENCE 30
#define STEP_DRAIN_ON_CLOSING 31
#define STEP_WARM_THE_MARKED 32
#define STEP_WARM_BEFORE_DRAINING 33
#define STEP_PATIENT_ONLY_FOR_COMPLETIONS 34
#define STEP_PATIENT_ONLY_IF_ABSENT 35
#define STEP_UNTOLD_ONLY_FOR_COMPLETIONS 36
#define STEP_UNTOLD_ONLY_IF_ABSENT 37
#define STEP_UNTOLD_ONLY_IF_HOT 38

/* The scene: what may happen besides one message and polls. */
#define SLEEPS 1
#define WATCHES 2
#define COOLS 4
#define STREAMS 8
#define CHANGES_NEED 16
#define HALTS 32
#define SENDS_TWO 64
byte scene;

#define allows(action) (scene & action)

/* Processors. The consumer and the progress thread store only under the EVD's lock, so they share one. */
#define SENDER 0
#define RECEIVER 1

/* Words that take plain stores. */
#define SLOTS 0
#define BELL_FLAGS 1
#define ATTENDANCE 2
#define FUTEX 3
#define WORDS 4
#define BUFFERED 2
#define LANDED(address) skip
#include "machine.pml"

/* Words that change only by atomic instructions, each of which is a fence. */
bit mark, marked_word, rung;

#define AWAITED 1
#define HOT 2
#define STREAMING 4
#define CLOSED 8
#define PATIENT 16

#define NOTHING 0
#define COMPLETIONS 1
#define PROGRESS 2

#define ABSENT 0
#define POLLING 1
#define SLEEPING 2
#define WATCHING 3

/* The kernel. */
byte doorbells;
bool asleep;

/* Under the EVD's lock. */
bool locked, hot, streaming, closed, destroyed, checking, in_bed, has_event;
byte need = PROGRESS, attendance = ABSENT, served;

/* What the sender has been led to believe. */
byte delivered, delivered_urgently;

/* ---- Bell ---- */

inline futex_release() {
  if
  :: memory[FUTEX] == 0
  :: else ->
    d_step { STEP(STEP_CLEAR_THE_FUTEX, memory[FUTEX] = 0); STEP(STEP_WAKE_THE_FUTEX, asleep = false) }
  fi
}

inline set_marks() {
  if
  :: with(STEP_MARK_BEFORE_ITS_WORD) ->
    d_step { fence(SENDER); STEP(STEP_MARK, mark = 1) }
    d_step { STEP(STEP_MARK_THE_WORD, marked_word = 1) }
  :: else -> marked_word = 1; mark = 1
  fi
}

#define messages() (allows(SENDS_TWO) -> 2 : 1)
#define keeps() (patient && (memory[ATTENDANCE] == ABSENT || !with(STEP_PATIENT_ONLY_IF_ABSENT)))

proctype sender() {
  byte sent;
  bool urgent, patient;
idle:
  do
  :: atomic { sent < messages() -> sent++; store(SENDER, SLOTS, sent) }
    if
    :: atomic { memory[BELL_FLAGS] == STREAMING -> urgent = true }
    :: else ->
      fence_step(STEP_RING_FENCE, SENDER);
      if
      :: d_step { memory[BELL_FLAGS] == CLOSED; sent = messages() } goto idle
      :: atomic { memory[BELL_FLAGS] != CLOSED && !(memory[BELL_FLAGS] & AWAITED) -> urgent = true }
      :: atomic { (memory[BELL_FLAGS] & (AWAITED + HOT)) == AWAITED -> patient = memory[BELL_FLAGS] >= PATIENT }
        set_marks();
        goto notify
      :: atomic { (memory[BELL_FLAGS] & (AWAITED + HOT)) == AWAITED + HOT ->
                  patient = memory[BELL_FLAGS] >= PATIENT }
notify: if
        :: atomic { memory[ATTENDANCE] == POLLING || keeps() -> urgent = true }
        :: atomic { memory[ATTENDANCE] == SLEEPING -> urgent = true } futex_release()
        :: memory[ATTENDANCE] == ABSENT /* Bell::ring(false) */
        :: atomic { (memory[ATTENDANCE] == ABSENT || memory[ATTENDANCE] == WATCHING) && !keeps() ->
                    urgent = true }
          d_step { fence(SENDER); if :: !rung -> rung = 1; STEP(STEP_DOORBELL, doorbells++) :: else fi }
        fi
      fi
    fi;
    d_step {
      delivered = sent;
      delivered_urgently = (urgent -> sent : delivered_urgently);
      urgent = false;
      patient = false
    }
  od
}

/* ---- Half ---- */

#define can_keep() \
  ((need == COMPLETIONS || !with(STEP_UNTOLD_ONLY_FOR_COMPLETIONS)) && \
   (attendance == ABSENT || !with(STEP_UNTOLD_ONLY_IF_ABSENT)))
#define may_go_untold() \
  (need == NOTHING || ((hot || !with(STEP_UNTOLD_ONLY_IF_HOT)) && (attendance == POLLING || can_keep())))
#define is_patient() (need == COMPLETIONS || (need == PROGRESS && !with(STEP_PATIENT_ONLY_FOR_COMPLETIONS)))
#define wanted() ((need != NOTHING) * AWAITED + is_patient() * PATIENT + hot * HOT)
#define bell_flags() (closed -> CLOSED : (streaming -> STREAMING : wanted()))
#define publish() store(RECEIVER, BELL_FLAGS, bell_flags())

inline serve_up_to(count) {
  d_step {
    if
    :: served < memory[SLOTS] && !destroyed ->
      served = count;
      has_event = true;
      if /* Waiter::notify */
      :: in_bed && with(STEP_NOTIFY_THE_WAITER) -> in_bed = false; memory[FUTEX] = 0; asleep = false
      :: else
      fi
    :: else
    fi
  }
}

#define drain() serve_up_to(memory[SLOTS])

/* Half::republish, and the remote part of ShmSource::fence_after_changes. */
inline republish(may_stop_streaming) {
  if
  :: atomic { streaming && (closed || !may_go_untold()) && may_stop_streaming ->
              streaming = false; publish() }
    fence(RECEIVER);
    fence_step(STEP_REMOTE_FENCE, SENDER)
  :: atomic { !streaming -> publish() }
  :: else
  fi
}

/* Half::set_need, and the look in Outbound::update_need. */
inline change_need() {
  atomic {
    if
    :: need != NOTHING -> need = NOTHING
    :: need != COMPLETIONS -> raised = need == NOTHING; need = COMPLETIONS
    :: need != PROGRESS -> raised = true; need = PROGRESS
    fi;
    hot = hot || need != NOTHING;
    republish(with(STEP_STOP_STREAMING_IN_NEED));
    may_go_untold() || fence_step(STEP_NEED_FENCE, RECEIVER);
    if :: raised && !may_go_untold() && with(STEP_LOOK_AFTER_RAISING) -> drain() :: else fi;
    raised = false
  }
}

/* ShmLink::halt */
inline halt() {
  atomic {
    closed = true;
    republish(true);
    fence_step(STEP_CLOSING_FENCE, RECEIVER);
    STEP(STEP_DRAIN_ON_CLOSING, drain());
    destroyed = true
  }
}

/* ---- ShmSource ---- */

/* An inbound half's lookout fires only for a new slot, but an outbound half's whenever it has a need. */
inline warm_marked(looks) {
  if
  :: d_step { looks && marked_word && len(buffer[RECEIVER]) == 0; marked_word = 0 }
    if
    :: d_step { mark; mark = 0 }
      if
      :: atomic { !hot && need != NOTHING && with(STEP_WARM_THE_MARKED) -> hot = true; publish() }
      :: hot || need == NOTHING || served == memory[SLOTS] || !with(STEP_WARM_THE_MARKED)
      fi
    :: !mark
    fi
  :: !looks || !marked_word
  fi
}

inline drain_all() {
  warm_marked(with(STEP_WARM_BEFORE_DRAINING));
  atomic { if :: hot && need != NOTHING -> drain() :: else fi }
}

inline cool_idle() {
  atomic {
    hot = false;
    republish(with(STEP_STOP_STREAMING_COOLED));
    fence_step(STEP_COOLING_FENCE, RECEIVER);
    if :: need != NOTHING && with(STEP_DRAIN_THE_COOLED) -> drain() :: else fi
  }
}

inline attend() {
  atomic {
    attendance = POLLING;
    store(RECEIVER, ATTENDANCE, POLLING);
    checking = with(STEP_CHECK_ATTENDANCE)
  }
}

inline stop_attending(next) {
  atomic {
    attendance = next;
    STEP(STEP_PUBLISH_THE_ATTENDANCE, store(RECEIVER, ATTENDANCE, next));
    if :: hot && streaming -> republish(with(STEP_STOP_STREAMING_UNATTENDED)) :: else fi;
    fence_step(STEP_ATTENDANCE_FENCE, RECEIVER)
  }
}

inline return_to_pollers() {
  if
  :: attend()
  :: stop_attending(ABSENT); STEP(STEP_DRAIN_ON_LEAVING, drain_all())
  fi
}

/* It may end at another half's receive, having only warmed this one. */
inline poll() {
  atomic { if :: attendance == ABSENT -> attend() :: skip fi }
  warm_marked(true);
  atomic { if :: hot && need != NOTHING -> serve_up_to(served + 1) :: skip fi }
}

/* ---- Evd::Waiter::sleep ---- */

inline sleep() {
  atomic {
    allows(SLEEPS);
    STEP(STEP_SET_THE_FUTEX_FIRST, store(RECEIVER, FUTEX, 1));
    if :: attendance != WATCHING -> stop_attending(SLEEPING) :: else fi
  }
  if :: attendance != WATCHING && with(STEP_DRAIN_BEFORE_SLEEP) -> drain_all() :: else fi;
  if
  :: atomic {
      !has_event;
      if :: !with(STEP_SET_THE_FUTEX_FIRST) -> store(RECEIVER, FUTEX, 1) :: else fi;
      fence(RECEIVER);
      in_bed = true;
      locked = false
    }
    if
    :: asleep = memory[FUTEX]; !asleep
    :: skip /* The timeout expires, or a signal arrives. */
    /* Another link's peer releases the futex, and is stopped right after its first step. */
    :: d_step { asleep = memory[FUTEX] && !with(STEP_CLEAR_AND_WAKE_AT_ONCE); memory[FUTEX] = 0 } !asleep
    fi;
    d_step { !locked && len(buffer[RECEIVER]) == 0; locked = true; in_bed = false }
  :: else
  fi;
  if :: attendance == SLEEPING && with(STEP_STAND_DOWN) -> return_to_pollers() :: else fi
}

/* ---- The receiving process ---- */

#define may_start_streaming() (may_go_untold() || !with(STEP_STREAM_ONLY_IF_UNTOLD))

/* The lock is biased, so the consumer takes it again without a fence. */
proctype consumer() {
  bool raised;
idle:
  do
  :: d_step { !locked && !closed; locked = true }
    if
    :: poll()
    :: sleep()
    :: atomic { allows(COOLS) && hot -> cool_idle() }
    :: atomic { allows(CHANGES_NEED) -> change_need() }
    :: atomic { allows(STREAMS) && !streaming && may_start_streaming() -> streaming = true; publish() }
    :: atomic { allows(WATCHES) && attendance != WATCHING -> stop_attending(WATCHING) }
      STEP(STEP_DRAIN_ON_WATCHING, drain_all())
    :: attendance == WATCHING -> return_to_pollers()
    :: atomic { allows(HALTS) -> halt() }
    fi;
    d_step { locked = false; has_event = false }
  od
}

/* Whoever takes the lock from another thread sees that thread's stores. */
#define take_lock() d_step { !locked && len(buffer[RECEIVER]) == 0; locked = true }
#define give_up_lock() d_step { fence(RECEIVER); locked = false; has_event = has_event && (in_bed || asleep) }

proctype progress_thread() {
idle:
  do
  /* ShmLink::answer_doorbell */
  :: d_step { doorbells > 0; doorbells--;
              rung = rung && !(with(STEP_REARM_THE_DOORBELL) && with(STEP_REARM_BEFORE_DRAINING)) }
    if
    :: memory[ATTENDANCE] == POLLING
    :: else -> take_lock(); drain(); give_up_lock()
    fi;
    if :: !with(STEP_REARM_BEFORE_DRAINING) -> rung = 0 :: else fi
  /* ShmSource::check_attendance, after a period with no poll */
  :: d_step { checking && !locked && len(buffer[RECEIVER]) == 0; locked = true; checking = false }
    if
    :: attendance == POLLING -> stop_attending(ABSENT); STEP(STEP_DRAIN_FOR_THE_ABSENT, drain_all())
    :: else
    fi;
    give_up_lock()
  od
}

/* Another thread posts while the consumer sleeps. That changes a need, or warms halves and drains none. */
proctype poster() {
  bool raised;
  do
  :: d_step { in_bed && !locked && !allows(SENDS_TWO); locked = true }
    if :: change_need() :: warm_marked(true) fi;
    give_up_lock()
  od
}

/* Nothing more would happen if the clients made no further call, and no timeout expired. */
#define is_at_rest() \
  (sender@idle && (consumer@idle || asleep) && progress_thread@idle && !locked && !checking && \
   doorbells == 0 && len(buffer[SENDER]) == 0 && len(buffer[RECEIVER]) == 0)

#define sleeps_on_an_event() (asleep && has_event)
#define has_missed(count) (served < count && (closed || need != NOTHING))
/* A message may wait only for an absent consumer, whose next poll must find it. */
#define may_wait() \
  (!closed && attendance == ABSENT && (hot || (mark && marked_word)) && \
   (need == COMPLETIONS || !has_missed(delivered_urgently)))
#define strands_a_message() (has_missed(delivered) && !may_wait())

init {
  atomic {
    read_omitted_step();
    memory[BELL_FLAGS] = AWAITED;
    if
    /* These only make the search for an omitted step shorter. */
    :: omitted != 0 ->
      if
      :: scene = COOLS + STREAMS + HALTS
      :: scene = SENDS_TWO
      :: scene = SLEEPS + WATCHES
      :: scene = CHANGES_NEED + STREAMS + COOLS
      :: scene = CHANGES_NEED + STREAMS + SLEEPS
      fi
    /* One message meets everything; two meet only what a first one can leave behind. */
    :: scene = SLEEPS + WATCHES + SENDS_TWO
    :: scene = SLEEPS + WATCHES + COOLS + STREAMS + CHANGES_NEED + HALTS
    fi;
    run sender();
    run consumer();
    run poster();
    run progress_thread()
  }
  if
  :: atomic { is_at_rest() && sleeps_on_an_event() -> assert(!has_event) }
  :: atomic { is_at_rest() && strands_a_message() -> assert(served >= delivered) }
  :: atomic { timeout && !is_at_rest() -> assert(false) }
  fi
}

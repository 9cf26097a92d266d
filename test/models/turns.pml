/* A send that completed before another was posted is delivered first, whichever links they take:
 * providers/shm/turns.h, Outbound::publish and place, and Inbound::serve and serve_earlier_turns.
 *
 * Two threads of one process post to three links of one EVD. A send goes through its slot, or is placed, and
 * may follow a slot that takes no turn. The receiver serves the hot links in any order, and cools one.
 *
 * Stores take effect at once here. The sender's are ordered by its locks, and wakeup.pml checks the fences
 * between a bell and a half that is being cooled. */

#define STEP_HOLD_THE_LOCK_TO_PUBLISH 1
#define STEP_HOLD_THE_LOCK_TO_RING 2
#define STEP_LEAVE_A_GAP 3
#define STEP_MARK_AFTER_LANDING 4
#define STEP_SEARCH 5
#define STEP_WARM_BEFORE_SEARCHING 6
#define STEP_LOOK_BEHIND_OTHER_SLOTS 7
#define STEP_EARLIEST_FIRST 8
#define STEP_ONLY_EARLIER_TURNS 9
#define STEP_NEVER_WAIT_FOR_A_TURN 10
#define STEP_DRAIN_THE_COOLED 11

#include "steps.pml"

#define SENDS 3
#define LINKS 3
#define NOBODY 255

/* Sets of links and of sends are bits. */
#define has(set, member) ((set) >> (member) & 1)
#define add(set, member) set = set | 1 << (member)
#define remove(set, member) set = set & ~(1 << (member))

/* A ring holds sends and their turns, or NOBODY for a slot that takes no turn. */
chan ring[LINKS] = [SENDS + 1] of { byte, byte };
byte hot, marked, copying;

/* For the assertions. */
byte completed, delivered, must_follow[SENDS];

/* ---- Outbound ---- */

bool turn_locked;
byte next_turn, posted, links_used, links_locked;

#define ring_bell() if :: !has(hot, link) -> add(marked, link) :: else fi
#define unlock_early(step) if :: !with(step) -> turn_locked = false :: else fi

inline take_turn() {
  d_step {
    !turn_locked;
    turn_locked = true;
    turn = next_turn;
    next_turn++;
    unlock_early(STEP_HOLD_THE_LOCK_TO_PUBLISH)
  }
  d_step { ring[link] ! send, turn; unlock_early(STEP_HOLD_THE_LOCK_TO_RING) }
}

inline publish() {
  take_turn();
  d_step { ring_bell(); turn_locked = false }
}

/* Unless the consumer is absent, it rings only once the copy has landed. */
inline place() {
  atomic { add(copying, send); take_turn() }
  atomic { if :: true -> ring_bell() :: skip fi; turn_locked = false }
  remove(copying, send);
  d_step {
    !turn_locked;
    if :: next_turn != turn + 1 && with(STEP_LEAVE_A_GAP) -> next_turn++ :: else fi;
    STEP(STEP_MARK_AFTER_LANDING, ring_bell())
  }
}

/* The links are alike, so they come into use in order. */
#define may_use(number) (number <= links_used && !has(links_locked, number))

proctype sender() {
  byte send, link, turn;
  do
  :: atomic {
      posted < SENDS;
      if :: may_use(0) -> link = 0 :: may_use(1) -> link = 1 :: may_use(2) -> link = 2 fi;
      add(links_locked, link);
      links_used = (link == links_used -> link + 1 : links_used);
      send = posted;
      posted++;
      must_follow[send] = completed;
      if :: send == 0 -> ring[link] ! NOBODY, 0; ring_bell() :: skip fi
    }
    if :: publish() :: place() fi;
    d_step { add(completed, send); remove(links_locked, link); send = 0; link = 0; turn = 0 }
  od
}

/* ---- Inbound ---- */

/* The turn after the last one served. */
byte expected = NOBODY;
/* The hot links, and one that is being cooled. */
byte listed;
/* The oldest slot of a link. */
hidden byte head_send, head_turn;

#define peek(link) ring[link] ? <head_send, head_turn>

/* Inbound::serve_slot. A placement that is still copying stays, and its link is noted as `stuck`. */
inline serve_slot(link) {
  peek(link);
  if
  :: head_send == NOBODY -> ring[link] ? _, _
  :: head_send != NOBODY && has(copying, head_send) -> add(stuck, link)
  :: else ->
    ring[link] ? _, _;
    assert((must_follow[head_send] & ~delivered) == 0);
    add(delivered, head_send);
    must_follow[head_send] = 0;
    expected = head_turn + 1
  fi
}

#define warm_marked() hot = hot | marked; listed = listed | marked; marked = 0

hidden byte sibling, earliest, earliest_turn;

/* Finds the links that one scan may end at, which depends on where it starts. */
inline scan() {
  earliest = NOBODY;
  earliest_turn = (with(STEP_ONLY_EARLIER_TURNS) -> turn : NOBODY);
  for (sibling : 0 .. LINKS - 1) {
    if
    :: sibling != link && has(listed & ~stuck, sibling) && len(ring[sibling]) != 0 ->
      peek(sibling);
      if
      :: head_send == NOBODY ->
        STEP(STEP_LOOK_BEHIND_OTHER_SLOTS, add(choices, sibling); earliest_turn = 0; earliest = NOBODY)
      :: head_send != NOBODY && head_turn < turn && (head_turn == expected || !with(STEP_EARLIEST_FIRST)) ->
        add(choices, sibling);
        if :: head_turn < earliest_turn -> earliest = sibling; earliest_turn = head_turn :: else fi
      :: else ->
        if :: head_turn < earliest_turn -> earliest = sibling; earliest_turn = head_turn :: else fi
      fi
    :: else
    fi
  }
  if :: earliest != NOBODY -> add(choices, earliest) :: else fi
}

inline choose(set, member) {
  if :: has(set, 0) -> member = 0 :: has(set, 1) -> member = 1 :: has(set, 2) -> member = 2 fi
}

inline serve_earlier_turns() {
  d_step { STEP(STEP_WARM_BEFORE_SEARCHING, warm_marked()) }
  do
  :: atomic {
      d_step { if :: expected != turn -> scan() :: else fi }
      if :: choices == 0 -> break :: else fi;
      choose(choices, other);
      d_step { serve_slot(other); choices = 0; other = 0 }
    }
  od;
  expected == turn || expected == NOBODY || with(STEP_NEVER_WAIT_FOR_A_TURN)
}

/* One round of Inbound::serve, on a link that has a slot. */
inline serve() {
  d_step { peek(link); turn = (head_send == NOBODY -> expected : head_turn) }
  if :: turn != expected && with(STEP_SEARCH) -> serve_earlier_turns() :: else fi;
  d_step { stuck = 0; serve_slot(link); turn = 0 }
}

/* ShmSource::cool_idle */
inline cool() {
  remove(hot, link);
  do
  :: len(ring[link]) != 0 && stuck == 0 && with(STEP_DRAIN_THE_COOLED) -> serve()
  :: else -> break
  od;
  listed = hot
}

#define is_ready(link) (has(listed, link) && len(ring[link]) != 0)

proctype receiver() {
  byte link, turn, stuck, choices, other;
  bool cooled;
end:
  do
  :: d_step { marked != 0; warm_marked() }
  :: atomic { if :: is_ready(0) -> link = 0 :: is_ready(1) -> link = 1 :: is_ready(2) -> link = 2 fi }
    serve();
    d_step { link = 0; stuck = 0 }
  :: atomic { !cooled && hot != 0 && delivered != (1 << SENDS) - 1 -> cooled = true; choose(hot, link) }
    cool();
    d_step { link = 0; stuck = 0 }
  od
}

init {
  atomic {
    read_omitted_step();
    if :: hot = (1 << LINKS) - 1 :: skip fi;
    listed = hot;
    run sender();
    run sender();
    run receiver()
  }
  timeout;
  assert(delivered == (1 << SENDS) - 1)
}

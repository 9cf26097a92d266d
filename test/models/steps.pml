/* A way to leave one step out of a model, which shows that the model notices. See check-model. */

/* The number of a STEP_ constant, or 0. It is read at run time, so that one verifier serves every check. */
byte omitted;

#define read_omitted_step() \
  c_code { now.omitted = getenv("OMITTED_STEP") ? atoi(getenv("OMITTED_STEP")) : 0; }
#define with(step) (omitted != step)
/* Never begin an option with this: its `else` would then depend on the neighbouring options. */
#define STEP(step, action) if :: with(step) -> action :: else fi

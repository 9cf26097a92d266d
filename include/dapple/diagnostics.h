/* Finding out why an adapter does not open, as datinfo does. Link with -ldat2. */
#ifndef DAPPLE_DIAGNOSTICS_H
#define DAPPLE_DIAGNOSTICS_H

#include <dat2/udat.h>

#define DAPPLE_OPEN_FAILURE_OP 0x44500003
#define DAPPLE_READ_CONF_OP 0x44500004
#define DAPPLE_READ_ALL_CONFS_OP 0x44500010

typedef struct dapple_failure {
  const char* step; /* file, line, setting, library, device, port, address, limit or resource. */
  const char* reason;
  const char* remedy; /* May be empty. */
} DAPPLE_FAILURE;

/* Explains the calling thread's latest dat_ia_open. The strings last until its next one. Gives
 * DAT_QUEUE_EMPTY if that open succeeded, or if its return code says all there is to say. */
static __inline__ DAT_RETURN dapple_open_failure(DAPPLE_FAILURE* failure) {
  return dat_extension_op(DAT_HANDLE_NULL, DAPPLE_OPEN_FAILURE_OP, failure);
}

typedef enum dapple_conf_state {
  DAPPLE_CONF_READ,
  DAPPLE_CONF_ABSENT,
  DAPPLE_CONF_REFUSED
} DAPPLE_CONF_STATE;

typedef enum dapple_line_use {
  DAPPLE_LINE_LISTED,
  DAPPLE_LINE_FALLBACK, /* Repeats a listed line. */
  DAPPLE_LINE_IGNORED,  /* Marked nondefault, meant for the kernel, or hidden by an earlier file. */
  DAPPLE_LINE_MALFORMED
} DAPPLE_LINE_USE;

/* A line that is neither blank nor a comment. No string is NULL. */
typedef struct dapple_conf_line {
  DAT_UINT32 number;
  DAPPLE_LINE_USE use;
  DAT_PROVIDER_INFO info;
  const char* library;
  const char* instance_data;
  const char* diagnosis; /* Why it is not listed, or what was repaired; otherwise empty. */
  DAT_BOOLEAN foreign;   /* The library is loaded as named, rather than served by Dapple. */
} DAPPLE_CONF_LINE;

typedef struct dapple_conf {
  const char* path;
  DAPPLE_CONF_STATE state;
  const DAPPLE_FAILURE* problem; /* Why there are no lines, or NULL. */
  size_t line_count;
  const DAPPLE_CONF_LINE* lines;
} DAPPLE_CONF;

typedef void (*DAPPLE_CONF_READER)(const DAPPLE_CONF* conf, void* context);

/* Reads the dat.conf whose lines a major version of DAT lists, and lends it to `reader` for one call. */
static __inline__ DAT_RETURN dapple_read_conf(DAT_UINT32 version_major, DAPPLE_CONF_READER reader,
                                              void* context) {
  return dat_extension_op(DAT_HANDLE_NULL, DAPPLE_READ_CONF_OP, version_major, reader, context);
}

/* The same for every file in which that version looks a name up, in order. */
static __inline__ DAT_RETURN dapple_read_all_confs(DAT_UINT32 version_major, DAPPLE_CONF_READER reader,
                                                   void* context) {
  return dat_extension_op(DAT_HANDLE_NULL, DAPPLE_READ_ALL_CONFS_OP, version_major, reader, context);
}

#endif

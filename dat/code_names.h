#pragma once

#include <dat2/udat.h>

namespace dapple {

// dat_strerror for a DAT 2.0 code. The outputs are set to something printable even on failure, because
// Open MPI prints them unchecked.
DAT_RETURN name_code(DAT_RETURN code, const char** type_name, const char** subtype_name);

}  // namespace dapple

// Providers that are not Dapple's: other libraries named in dat.conf, and tables that a program registers.
#pragma once

#include <dat2/dat_registry.h>

#include <atomic>
#include <optional>

namespace dapple::registry {

struct Key;
struct Line;

// How many foreign adapters are open or opening. While it is 0, every handle goes to the core.
extern std::atomic<int> foreign_adapters;

// Null for any handle that is not a foreign provider's. Takes no lock.
const DAT_PROVIDER* foreign_table_of(DAT_HANDLE handle) noexcept;

DAT_RETURN add_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info);
DAT_RETURN remove_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info);

// The arguments of dat_ia_open that the provider takes.
struct OpenArguments {
  DAT_COUNT async_evd_length;
  DAT_EVD_HANDLE* async_evd;
  DAT_IA_HANDLE* ia;
};

// Loads the line's library, has it register if it has not yet, and opens it. Throws a Failure.
void open_foreign(const Line& line, const OpenArguments& arguments);

// Opens a table that was registered with no line. Returns false if none suits.
bool open_registered(const Key& request, const OpenArguments& arguments);

// Empty if the handle is not that of an open foreign adapter.
std::optional<DAT_RETURN> close_foreign(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags);

}  // namespace dapple::registry

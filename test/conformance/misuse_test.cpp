// Every handle and pointer argument of every function, driven from the table of the API.
#include <dlfcn.h>
#include <elf.h>
#include <gtest/gtest.h>

#include <cstring>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "test/conformance/api_table.h"

namespace dapple::test {
namespace {

using Objects = std::array<DAT_HANDLE, handle_types>;

DAT_HANDLE_TYPE type_at(size_t index) { return static_cast<DAT_HANDLE_TYPE>(index); }

Objects one_of_each(Side& side) {
  Objects objects{};
  for (size_t type = 0; type < handle_types; ++type) objects.at(type) = make_object(side, type_at(type));
  return objects;
}

Objects of_a_closed_adapter() {
  Side side;
  return one_of_each(side);
}

Objects freed_on(Side& side) {
  Objects objects = one_of_each(side);
  objects[DAT_HANDLE_TYPE_IA] = Side{}.ia;
  for (size_t type = 0; type < handle_types; ++type) {
    if (type != DAT_HANDLE_TYPE_IA) ok(free_object(objects.at(type), type_at(type)));
  }
  return objects;
}

// A device may lack a feature. The test of docs/functions.md says where that is allowed.
void expect_valid_call_works(Call& call) {
  const DAT_RETURN code = call.run();
  if (!has_type(code, DAT_MODEL_NOT_SUPPORTED)) refused(code, DAT_SUCCESS);
}

class Misuse : public testing::Test, public Pair {};

TEST_F(Misuse, EveryHandleArgumentRefusesEveryKindOfBadHandle) {
  const Objects closed = of_a_closed_adapter();
  const Objects freed = freed_on(server_side);
  const Objects live = one_of_each(server_side);
  const Objects foreign = one_of_each(client_side);
  std::array<uint64_t, 32> zeros{};

  for (const Function& function : api_functions()) {
    Call call{function, *this};
    for (size_t index = 0; index < call.handles().size(); ++index) {
      const HandleArgument argument = call.handles()[index];
      const auto expect_refusal = [&](const std::string& kind, DAT_HANDLE bad, bool exact = true) {
        const DAT_RETURN code = call.run_with_handle(index, bad);
        const bool is_right = has_type(code, DAT_INVALID_HANDLE) && (code & DAT_CLASS_ERROR) != 0 &&
                              (!exact || !argument.subtype || DAT_GET_SUBTYPE(code) == *argument.subtype);
        if (!is_right || call.wrote_outputs()) {
          ADD_FAILURE() << function.name << " with " << kind << " for its handle of type "
                        << argument.type.value_or(DAT_HANDLE_TYPE_EXTENSION_BASE) << " gave "
                        << code_name(code) << (call.wrote_outputs() ? " and wrote an output" : "");
        }
      };
      const size_t type = argument.type.value_or(DAT_HANDLE_TYPE_EVD);
      const auto near = reinterpret_cast<uintptr_t>(live.at(type));
      if (!argument.may_be_null) expect_refusal("null", DAT_HANDLE_NULL);
      for (const uintptr_t garbage : {uintptr_t{1}, uintptr_t{0xDEADBEE0}, ~uintptr_t{0}, near + 1, near + 8,
                                      near + (1U << 24U), reinterpret_cast<uintptr_t>(zeros.data())}) {
        expect_refusal("garbage", reinterpret_cast<DAT_HANDLE>(garbage));
      }
      expect_refusal("a freed one", freed.at(type));
      expect_refusal("one of a closed adapter", closed.at(type));
      // Which of the mismatched handles is the wrong one is a matter of opinion.
      const bool is_tolerated = function.name == std::string{"dat_ep_create"} &&
                                argument.subtype == DAT_INVALID_HANDLE_EVD_CONN;  // See the next test.
      if (call.handles().size() > 1 && !is_tolerated)
        expect_refusal("one of another adapter", foreign.at(type), false);
      for (size_t other = 0; argument.type && other < handle_types; ++other) {
        if (other != type) expect_refusal("one of type " + std::to_string(other), live.at(other));
      }
    }
    SCOPED_TRACE(function.name);
    expect_valid_call_works(call);
  }
  for (size_t type = 0; type < handle_types; ++type) {
    if (type != DAT_HANDLE_TYPE_IA) ok(free_object(live.at(type), type_at(type)));
  }
}

// Stock's dapltest makes such endpoints in its limit test.
TEST_F(Misuse, EndpointWithTheConnectionEvdOfAnotherOpenIsMadeButCannotConnect) {
  DAT_EP_HANDLE made = DAT_HANDLE_NULL;
  const auto create = [&](DAT_EVD_HANDLE connection) {
    return dat_ep_create(client_side.ia, client_side.pz, client.receives, client.requests, connection,
                         nullptr, &made);
  };
  refused(create(server_side.evd(DAT_EVD_DTO_FLAG)), DAT_INVALID_HANDLE);
  ok(create(server.connection));
  const Listener listener = server_side.listen();
  Endpoint stranded = client;
  stranded.handle = made;
  refused(stranded.connect(listener.address), DAT_INVALID_STATE);
  expect_empty(server.connection);
  ok(dat_ep_free(made));
}

TEST_F(Misuse, EveryRequiredPointerRefusesNull) {
  for (const Function& function : api_functions()) {
    SCOPED_TRACE(function.name);
    Call call{function, *this};
    for (size_t index = 0; index < call.pointers(); ++index) {
      const DAT_RETURN code = call.run_with_null_pointer(index);
      EXPECT_TRUE(has_type(code, DAT_INVALID_PARAMETER) || has_type(code, DAT_INVALID_ADDRESS))
          << code_name(code);
    }
    expect_valid_call_works(call);
  }
}

TEST_F(Misuse, HandleValuesAreNotReusedSoon) {
  std::set<DAT_HANDLE> seen;
  for (int count = 0; count < scaled(3000, 300); ++count) {
    DAT_CNO_HANDLE cno = server_side.cno();
    ASSERT_TRUE(seen.insert(cno).second);
    ok(dat_cno_free(cno));
  }
  for (DAT_HANDLE stale : seen) ASSERT_TRUE(has_type(dat_cno_free(stale), DAT_INVALID_HANDLE));
}

TEST(Objects, EachHasItsTypeAndAConsumerContext) {
  Side side;
  const Objects objects = one_of_each(side);
  DAT_CONTEXT context = cookie(1);
  for (size_t type = 0; type < handle_types; ++type) {
    DAT_HANDLE_TYPE found{};
    ok(dat_get_handle_type(objects.at(type), &found));
    EXPECT_EQ(found, type_at(type));
    ok(dat_get_consumer_context(objects.at(type), &context));
    EXPECT_EQ(context.as_64, 0U);
    ok(dat_set_consumer_context(objects.at(type), cookie(7)));
    ok(dat_set_consumer_context(objects.at(type), cookie(~type)));
  }
  for (size_t type = 0; type < handle_types; ++type) {
    ok(dat_get_consumer_context(objects.at(type), &context));
    EXPECT_EQ(context.as_64, ~type);
  }
}

std::string contents_of(const char* path) {
  const std::ifstream file{path, std::ios::binary};
  require(file.is_open(), "the file can be read");
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

template <typename T>
T record_at(const std::string& file, size_t offset) {
  T record{};
  require(offset + sizeof record <= file.size(), "the library is a whole ELF file");
  std::memcpy(&record, &file[offset], sizeof record);
  return record;
}

std::set<std::string> exported_functions() {
  Dl_info library{};
  require(dladdr(dlsym(RTLD_NEXT, "dat_strerror"), &library) != 0, "libdat2 is loaded");
  const std::string file = contents_of(library.dli_fname);
  const auto header = record_at<Elf64_Ehdr>(file, 0);
  const auto section = [&](size_t index) {
    return record_at<Elf64_Shdr>(file, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  std::set<std::string> names;
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr symbols = section(index);
    for (size_t at = 0; symbols.sh_type == SHT_DYNSYM && at < symbols.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = record_at<Elf64_Sym>(file, symbols.sh_offset + at);
      const std::string name = &file.at(section(symbols.sh_link).sh_offset + symbol.st_name);
      if (symbol.st_shndx != SHN_UNDEF && name.starts_with("dat_")) names.insert(name);
    }
  }
  return names;
}

// The `dat_ib_` names are macros over dat_extension_op.
TEST(FunctionTable, CoversEveryExportedFunction) {
  std::set<std::string> tabled;
  for (const Function& function : api_functions()) {
    if (!std::string_view{function.name}.starts_with("dat_ib_")) tabled.insert(function.name);
  }
  EXPECT_EQ(tabled, exported_functions());
}

// This provider's column of docs/functions.md, whose rows may name several functions.
std::map<std::string, std::string> documented_support() {
  const std::string_view adapter = adapter_name();
  const int column = adapter == "dapple-shm"                                 ? 1
                     : adapter == "dapple-net" || adapter == "dapple-fabric" ? 3
                                                                             : 2;
  std::map<std::string, std::string> support;
  std::istringstream page{contents_of(DAPPLE_FUNCTIONS_PAGE)};
  for (std::string line; std::getline(page, line);) {
    if (!line.starts_with("| `dat_")) continue;
    std::istringstream row{line.substr(1)};
    std::string names;
    std::string cell;
    std::getline(row, names, '|');
    for (int skipped = 0; skipped < column; ++skipped) std::getline(row, cell, '|');
    std::istringstream quoted{names};
    for (std::string name; std::getline(quoted, name, '`');) {
      if (name.starts_with("dat_")) std::istringstream{cell} >> support[name];
    }
  }
  return support;
}

TEST(FunctionTable, DocumentationSaysWhatThisProviderDoes) {
  std::map<std::string, std::string> support = documented_support();
  Pair pair;
  for (const Function& function : api_functions()) {
    const DAT_RETURN code = Call{function, pair}.run();
    const std::string claim = support[function.name];
    const bool works = code == DAT_SUCCESS;
    const bool is_lacking = has_type(code, DAT_MODEL_NOT_SUPPORTED);
    EXPECT_TRUE(claim == "yes"  ? works
                : claim == "no" ? is_lacking
                                : claim == "device" && (works || is_lacking))
        << function.name << " is documented as '" << claim << "' but gives " << code_name(code);
    support.erase(function.name);
  }
  for (const auto& [name, claim] : support) ADD_FAILURE() << name << " is documented but not tested";
}

}  // namespace
}  // namespace dapple::test

// Listing adapters, and which one a name opens.
#include <dapple/mem.h>
#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>
#include <dlfcn.h>
#include <sys/resource.h>

#include <array>
#include <cstring>
#include <thread>

#include "test/registry/conf_file.h"

namespace dapple::test {
namespace {

const std::string shm = "libdapple-shm.so";

TEST(List, WithNoFileGivesTheDefaultAdapterAlone) {
  const Variable path{"DAT_OVERRIDE", SAMPLES "/absent.conf"};
  EXPECT_EQ(listed_names(), "dapple");
  EXPECT_EQ(Opened{"dapple-shm"}.code, DAT_SUCCESS);
  EXPECT_CONTAINS(Opened{"ofa-v2-ib0"}.failure, "absent.conf: there is no such file");
}

TEST(List, FillsAShortArrayAndCountsForAnEmptyOne) {
  const ConfFile file{entry("a", shm, "", "u1.2 threadsafe") + entry("b", shm) + entry("c", shm)};
  DAT_PROVIDER_INFO info{};
  std::array<DAT_PROVIDER_INFO*, 2> list{&info, nullptr};
  DAT_COUNT count = 0;
  EXPECT_EQ(dat_registry_list_providers(0, &count, nullptr), invalid_argument(1));
  EXPECT_EQ(count, 3);
  EXPECT_EQ(dat_registry_list_providers(-1, &count, list.data()), invalid_argument(1));
  EXPECT_EQ(dat_registry_list_providers(1, nullptr, list.data()), invalid_argument(2));
  EXPECT_EQ(dat_registry_list_providers(1, &count, nullptr), invalid_argument(3));
  EXPECT_EQ(dat_registry_list_providers(2, &count, list.data()), invalid_argument(3));

  ASSERT_EQ(dat_registry_list_providers(1, &count, list.data()), DAT_SUCCESS);
  EXPECT_EQ(count, 1);
  EXPECT_STREQ(info.ia_name, "a");
  EXPECT_EQ(info.dapl_version_major, 1U);
  EXPECT_EQ(info.dapl_version_minor, 2U);
  EXPECT_EQ(info.is_thread_safe, DAT_TRUE);
}

TEST(Open, OurTransportsSatisfyEitherThreadSafety) {
  const ConfFile file{entry("safe", shm, "", "u2.0 threadsafe") + entry("unsafe", shm)};
  for (const char* name : {"safe", "unsafe", "dapple-shm"}) {
    EXPECT_EQ(Opened(name, 2, 0, DAT_TRUE).code, DAT_SUCCESS) << name;
    EXPECT_EQ(Opened(name, 2, 0, DAT_FALSE).code, DAT_SUCCESS) << name;
  }
}

TEST(Open, ALineServesItsOwnMajorVersion) {
  const ConfFile file{entry("old", shm, "", "u1.2 nonthreadsafe") + entry("new", shm)};
  EXPECT_EQ(Opened("old", 1, 1).code, DAT_SUCCESS);
  EXPECT_EQ(Opened("old", 1, 3).code, not_found);
  EXPECT_EQ(Opened("new", 1, 2).code, not_found);
  EXPECT_CONTAINS(Opened{"old"}.failure,
                  "line 1: \"old\" is u1.2 nonthreadsafe, but the program asks for u2.0");
  EXPECT_EQ(Opened("dapple-shm", 3, 0).code, not_found);
  EXPECT_EQ(Opened("dapple-shm", 2, 1).code, not_found);
}

TEST(Open, TheRelaxedOrderingPrefixIsNoPartOfTheName) {
  const ConfFile file{entry("mine", shm)};
  const Opened opened{"RO_AWARE_mine"};
  DAT_PROVIDER_ATTR attributes{};
  ASSERT_EQ(dat_ia_query(opened.ia, nullptr, 0, nullptr, DAT_PROVIDER_FIELD_ALL, &attributes), DAT_SUCCESS);
  EXPECT_STREQ(attributes.provider_name, "mine");
  EXPECT_EQ(Opened{"RO_AWARE_dapple-shm"}.code, DAT_SUCCESS);
}

TEST(Open, OnlyDappleIaSubstitutesOneAdapterForAnother) {
  const ConfFile file{entry("broken", "libabsent.so") + entry("old", shm, "", "u1.2 nonthreadsafe")};
  EXPECT_EQ(Opened{"broken"}.code, not_found);
  EXPECT_EQ(Opened{"hard-wired"}.code, not_found);
  for (const char* target : {"dapple-shm", "old"}) {
    const Variable redirect{"DAPPLE_IA", target};
    EXPECT_EQ(Opened{"broken"}.code, DAT_SUCCESS);
    EXPECT_EQ(Opened{"hard-wired"}.code, DAT_SUCCESS);
    EXPECT_EQ(listed_names(), "broken old");
  }
  const Variable redirect{"DAPPLE_IA", "misspelt"};
  EXPECT_CONTAINS(Opened{"dapple-shm"}.failure, "\"misspelt\" (from DAPPLE_IA) is not in");
}

TEST(Open, ALineTakesPrecedenceOverABuiltInName) {
  const ConfFile file{entry("dapple-shm", "libabsent.so")};
  EXPECT_CONTAINS(Opened{"dapple-shm"}.failure, "library: libabsent.so");
}

TEST(Open, ARepeatedLineServesOnlyIfTheFirstLibraryIsMissing) {
  const ConfFile file{entry("a", "libabsent.so") + entry("a", shm) + entry("b", TEST_PROVIDER, "fail-open") +
                      entry("b", shm)};
  EXPECT_EQ(Opened{"a"}.code, DAT_SUCCESS);
  EXPECT_EQ(Opened{"b"}.code, bare(DAT_INTERNAL_ERROR));
}

TEST(Open, TheXeonPhiProxyFailsSilently) {
  const ConfFile file{entry("phi", "libdaplomcm.so.2", "mlx4_0 1")};
  testing::internal::CaptureStderr();
  const Opened opened{"phi"};
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(opened.code, not_found);
  EXPECT_CONTAINS(opened.failure, "Xeon Phi");
}

#ifdef HAVE_VERBS
// The codes are stock's, and tell the two connection managers apart.
TEST(Open, StocksLibraryNamesReachTheVerbsTransport) {
  for (const char* library : {"libdaplofa.so.2", "libdaplcma.so.1", "libdaploscm.so.2", "libdaploucm.so.2",
                              "libdaplscm.so.1", "libdaplscm.so.2"}) {
    const ConfFile file{entry("mine", library, "absent0 1")};
    const Opened opened{"mine"};
    EXPECT_TRUE(opened.failure.starts_with("device: ")) << opened.failure;
    EXPECT_EQ(dlopen(library, RTLD_LAZY | RTLD_NOLOAD), nullptr) << library;
    const bool uses_sockets =
        std::strstr(library, "scm") != nullptr || std::strstr(library, "ucm") != nullptr;
    EXPECT_EQ(opened.code, bare(uses_sockets ? DAT_INTERNAL_ERROR : DAT_INVALID_ADDRESS)) << library;
  }
}
#endif

TEST(Open, AFailureIsExplainedToItsOwnThreadUntilTheNextOpen) {
  const ConfFile file{"mine u2.0 oops default libdapple-shm.so x.1.0 \"\" \"\"\n"};
  EXPECT_CONTAINS(Opened{"mine"}.failure, "line: " + file.path() + ": line 1: field 3");
  DAPPLE_FAILURE failure{};
  std::thread{[&] { EXPECT_EQ(dapple_open_failure(&failure), error(DAT_QUEUE_EMPTY)); }}.join();
  EXPECT_EQ(dapple_open_failure(&failure), DAT_SUCCESS);
  EXPECT_EQ(dapple_open_failure(nullptr), invalid_argument(1));
  EXPECT_EQ(Opened{"dapple-shm"}.failure, "");
}

TEST(Open, AWrongLogLevelIsReported) {
  const Variable log{"DAPPLE_LOG", "loud"};
  EXPECT_CONTAINS(Opened{"dapple-shm"}.failure, "setting: DAPPLE_LOG=loud");
}

TEST(Open, OutOfDescriptorsIsNotMistakenForAMissingName) {
  const ConfFile file{entry("mine", shm)};
  EXPECT_EQ(Opened{"other"}.code,
            not_found);  // UBSan needs a descriptor on first seeing an exception's type.
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit none{0, limit.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  const DAT_RETURN code = Opened{"mine"}.code;
  setrlimit(RLIMIT_NOFILE, &limit);
  EXPECT_EQ(DAT_GET_TYPE(code), DAT_INSUFFICIENT_RESOURCES);
}

TEST(OpenQuery, GivesAttributesAndAHandleThatClosesOnce) {
  DAT_HANDLE handle = DAT_HANDLE_NULL;
  DAT_IA_ATTR adapter{};
  DAT_PROVIDER_ATTR provider{};
  ASSERT_EQ(
      dat_ib_open_query("dapple-shm", &handle, DAT_IA_FIELD_ALL, &adapter, DAT_PROVIDER_FIELD_ALL, &provider),
      DAT_SUCCESS);
  EXPECT_EQ(adapter.ia_address_ptr->sa_family, AF_INET);
  EXPECT_STREQ(provider.provider_name, "dapple-shm");
  EXPECT_EQ(dat_ib_close_query(handle), DAT_SUCCESS);
  EXPECT_EQ(dat_ib_close_query(handle), invalid_handle(DAT_INVALID_HANDLE_IA));
  EXPECT_EQ(dat_ib_open_query("unknown", &handle, 0, nullptr, 0, nullptr), not_found);
  EXPECT_EQ(dat_ib_open_query(nullptr, &handle, 0, nullptr, 0, nullptr), invalid_argument(1));
  EXPECT_EQ(dat_ib_open_query("dapple-shm", nullptr, 0, nullptr, 0, nullptr), invalid_argument(2));
}

TEST(MappableMemory, NeedsNoAdapterAndChecksItsArguments) {
  void* memory = nullptr;
  EXPECT_EQ(dapple_mem_alloc(0, &memory), invalid_argument(1));
  EXPECT_EQ(dapple_mem_alloc(1, nullptr), invalid_argument(2));
  EXPECT_EQ(DAT_GET_TYPE(dapple_mem_alloc(SIZE_MAX, &memory)), DAT_INSUFFICIENT_RESOURCES);
  ASSERT_EQ(dapple_mem_alloc(5000, &memory), DAT_SUCCESS);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(memory) % 4096, 0U);
  EXPECT_EQ(static_cast<char*>(memory)[4999], 0);
  EXPECT_EQ(dapple_mem_free(static_cast<char*>(memory) + 1), invalid_argument(1));
  EXPECT_EQ(dapple_mem_free(memory), DAT_SUCCESS);
  EXPECT_EQ(dapple_mem_free(memory), invalid_argument(1));
  EXPECT_EQ(dapple_mem_free(nullptr), DAT_SUCCESS);
}

}  // namespace
}  // namespace dapple::test

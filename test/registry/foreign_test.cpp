// Providers that are not Dapple's.
#include <dat2/dat_registry.h>
#include <dlfcn.h>
#include <sys/wait.h>

#include <atomic>
#include <thread>

#include "test/registry/conf_file.h"

namespace dapple::test {
namespace {

class Foreign : public testing::Test {
 protected:
  Foreign() { inits = finis = 0; }

  static int& counter(const char* name) {
    static void* library = dlopen(TEST_PROVIDER, RTLD_NOW);
    return *static_cast<int*>(dlsym(library, name));
  }

  int& inits = counter("provider_inits");
  int& finis = counter("provider_finis");
  ConfFile file{entry("one", TEST_PROVIDER, "first data") +
                entry("two", TEST_PROVIDER, "", "u2.0 threadsafe")};
};

TEST_F(Foreign, IsInitialisedByTheFirstOpenAndFinishedByTheLastClose) {
  EXPECT_EQ(listed_names(), "one two");
  EXPECT_EQ(inits, 0);
  for (const int round : {1, 2}) {
    {
      const Opened first{"one"};
      ASSERT_EQ(first.code, DAT_SUCCESS) << first.failure;
      EXPECT_EQ(Opened{"one"}.code, DAT_SUCCESS);
      EXPECT_EQ(DAT_GET_TYPE(dat_ia_close(first.ia, DAT_CLOSE_GRACEFUL_FLAG)), DAT_INVALID_STATE);
      EXPECT_EQ(inits, round);
      EXPECT_EQ(finis, round - 1);
    }
    EXPECT_EQ(finis, round);
  }
}

TEST_F(Foreign, SharesTheProcessWithOurOwnAdapters) {
  const Opened theirs{"one"};
  const Opened ours{"dapple-shm"};
  DAT_IA_ATTR attributes{};
  DAT_HANDLE translated = DAT_HANDLE_NULL;
  ASSERT_EQ(dat_ia_query(theirs.ia, &translated, DAT_IA_FIELD_ALL, &attributes, 0, nullptr), DAT_SUCCESS);
  EXPECT_STREQ(attributes.adapter_name, "first data");
  EXPECT_EQ(translated, theirs.ia);
  EXPECT_EQ(dat_extension_op(theirs.ia, 0x3000, 5), 0x3005U);

  DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
  EXPECT_EQ(dat_pz_create(theirs.ia, &pz), error(DAT_NOT_IMPLEMENTED));
  ASSERT_EQ(dat_pz_create(ours.ia, &pz), DAT_SUCCESS);
  EXPECT_EQ(dat_pz_free(pz), DAT_SUCCESS);
  for (DAT_HANDLE bad : {pz, DAT_HANDLE_NULL, DAT_UL_TO_IA_HANDLE(8), static_cast<void*>(&attributes)}) {
    EXPECT_EQ(dat_pz_free(bad), invalid_handle(DAT_INVALID_HANDLE_PZ));
    EXPECT_EQ(dat_ia_close(bad, DAT_CLOSE_ABRUPT_FLAG), invalid_handle(DAT_INVALID_HANDLE_IA));
  }
}

TEST_F(Foreign, IsAsThreadSafeAsItsLineSays) {
  EXPECT_EQ(Opened("one", 2, 0, DAT_TRUE).code, not_found);
  EXPECT_EQ(Opened("two", 2, 0, DAT_TRUE).code, DAT_SUCCESS);
  EXPECT_EQ(Opened("two", 2, 0, DAT_FALSE).code, DAT_SUCCESS);
}

TEST_F(Foreign, EachWayOfFailingIsNamed) {
  const ConfFile failing{entry("absent", "libabsent.so") + entry("plain", "libm.so.6") +
                         entry("shy", TEST_PROVIDER, "no-register") +
                         entry("broken", TEST_PROVIDER, "fail-open")};
  EXPECT_CONTAINS(Opened{"absent"}.failure, "library: libabsent.so: cannot open shared object file");
  EXPECT_CONTAINS(Opened{"plain"}.failure, "library: libm.so.6 has no dat_provider_init");
  EXPECT_CONTAINS(Opened{"shy"}.failure, "did not register the adapter");
  EXPECT_EQ(Opened{"broken"}.code, bare(DAT_INTERNAL_ERROR));
  EXPECT_EQ(inits, 1);
  EXPECT_EQ(finis, 1);
}

TEST_F(Foreign, AProgramMayRegisterATableOfItsOwn) {
  static DAT_PROVIDER table{};
  static const DAT_PROVIDER* adapter = &table;
  const DAT_PROVIDER_INFO info{"linked-in", 2, 0, DAT_FALSE};
  EXPECT_EQ(dat_registry_add_provider(&table, &info), invalid_argument(1));
  table.ia_open_func = [](DAT_NAME_PTR, DAT_COUNT, DAT_EVD_HANDLE*, DAT_IA_HANDLE* ia) {
    *ia = &adapter;
    return bare(DAT_SUCCESS);
  };
  table.ia_close_func = [](DAT_IA_HANDLE, DAT_CLOSE_FLAGS) { return bare(DAT_SUCCESS); };
  EXPECT_EQ(dat_registry_add_provider(nullptr, &info), invalid_argument(1));
  EXPECT_EQ(dat_registry_add_provider(&table, nullptr), invalid_argument(2));
  ASSERT_EQ(dat_registry_add_provider(&table, &info), DAT_SUCCESS);
  EXPECT_EQ(dat_registry_add_provider(&table, &info), error(DAT_PROVIDER_ALREADY_REGISTERED));
  {
    const Opened opened{"linked-in"};
    EXPECT_EQ(opened.ia, &adapter);
    EXPECT_EQ(dat_registry_remove_provider(&table, &info), error(DAT_PROVIDER_IN_USE));
  }
  EXPECT_EQ(dat_registry_remove_provider(&table, &info), DAT_SUCCESS);
  EXPECT_EQ(dat_registry_remove_provider(&table, &info), invalid_argument(2));
  EXPECT_EQ(Opened{"linked-in"}.code, not_found);
}

TEST_F(Foreign, BothProvidersAreAskedWhetherTheyAreRelated) {
  const ConfFile paths{entry("a", TEST_PROVIDER, "related") + entry("b", TEST_PROVIDER, "related") +
                       entry("c", TEST_PROVIDER, "unrelated") + entry("d", TEST_PROVIDER, "unrelated")};
  const auto ask = [](std::string first, std::string second, DAT_RETURN expected = DAT_SUCCESS) {
    DAT_HA_RELATIONSHIP answer = DAT_HA_EXTENSION_BASE;
    EXPECT_EQ(dat_registry_providers_related(first.data(), second.data(), &answer), expected);
    return answer;
  };
  EXPECT_EQ(ask("a", "b"), DAT_HA_TRUE);
  EXPECT_EQ(ask("c", "d"), DAT_HA_FALSE);
  EXPECT_EQ(ask("a", "c"), DAT_HA_CONFLICTING);
  EXPECT_EQ(ask("dapple-shm", "dapple-net"), DAT_HA_UNKNOWN);
  ask("a", "unknown", not_found);
  EXPECT_EQ(inits, finis);
}

TEST_F(Foreign, ThreadsOpenAndCloseAtOnce) {
  const auto churn = [] {
    for (int i = 0; i < 200; ++i) EXPECT_EQ(Opened{i % 2 != 0 ? "one" : "two"}.code, DAT_SUCCESS);
  };
  std::thread other{churn};
  churn();
  other.join();
  EXPECT_EQ(inits, finis);
}

TEST_F(Foreign, AChildForkedWhileAnotherThreadRegistersCanUseTheRegistry) {
  // The name is short and unknown, so that neither side allocates: a sanitizer's allocator is not fork-safe.
  const auto take_the_lock = [] {
    const DAT_PROVIDER table{};
    const DAT_PROVIDER_INFO info{"x", 2, 0, DAT_FALSE};
    return dat_registry_remove_provider(&table, &info) == invalid_argument(2);
  };
  std::atomic<long> rounds = 0;
  std::atomic<bool> stop = false;
  std::thread other{[&] {
    while (!stop && take_the_lock()) ++rounds;
  }};
  while (rounds == 0) std::this_thread::yield();
  for (int i = 0; i < 30 && !HasFailure(); ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(30);
      _exit(take_the_lock() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  stop = true;
  other.join();
}

}  // namespace
}  // namespace dapple::test

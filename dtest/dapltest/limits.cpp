// The limit test. Reaching a limit is its result; it fails if nothing can be made, or something not freed.
#include <algorithm>
#include <array>
#include <cstdio>
#include <deque>

#include "dtest/common/options.h"
#include "dtest/dapltest/rig.h"
#include "dtest/dapltest/tests.h"

namespace dapple::tool::dapltest {
namespace {

constexpr size_t largest_region = 1 << 30;

class Prober {
 public:
  Prober(const Limits& test, const Settings& settings)
      : test_{test}, settings_{settings}, next_qualifier_{first_spare_qualifier(settings.port)} {}

  void adapters() {
    std::deque<Adapter> opened;
    print_count("IAs opened", repeat([&](uint32_t) { opened.emplace_back(settings_.adapter); }));
    for (Adapter& adapter : opened) adapter.close();
  }

  void zones() {
    count("PZs created", [](const Rig& rig) {
      Pz pz;
      check(dat_pz_create(rig.adapter.ia.get(), pz.out()), "dat_pz_create");
      return pz;
    });
  }

  void notifiers() {
    count("CNOs created", [](const Rig& rig) {
      Cno cno;
      check(dat_cno_create(rig.adapter.ia.get(), DAT_OS_WAIT_PROXY_AGENT{}, cno.out()), "dat_cno_create");
      return cno;
    });
  }

  void dispatchers() {
    count("EVDs created", [](const Rig& rig) { return rig.adapter.create_evd(10, DAT_EVD_DTO_FLAG); });
  }

  void endpoints() {
    count("EPs created", [](const Rig& rig) { return rig.create_ep(); });
  }

  void reserved_points() {
    struct Reservation {
      Ep ep;
      Rsp rsp;
    };
    count("RSPs created", [this](const Rig& rig) {
      Reservation made{rig.create_ep(), {}};
      on_free_qualifier(next_qualifier_, "dat_rsp_create", [&](DAT_CONN_QUAL qualifier) {
        return dat_rsp_create(rig.adapter.ia.get(), qualifier, made.ep.get(), rig.requests.get(),
                              made.rsp.out());
      });
      return made;
    });
  }

  void public_points() {
    count("PSPs created", [this](const Rig& rig) {
      Psp psp;
      on_free_qualifier(next_qualifier_, "dat_psp_create", [&](DAT_CONN_QUAL qualifier) {
        return dat_psp_create(rig.adapter.ia.get(), qualifier, rig.requests.get(), DAT_PSP_CONSUMER_FLAG,
                              psp.out());
      });
      return psp;
    });
  }

  void regions() {
    count("LMRs created", [](const Rig& rig) { return Buffer{rig.adapter, page}; });
  }

  void receives() {
    struct Receiver {
      Buffer buffer;
      Ep ep;
    };
    with_rigs([this](std::deque<Rig>& rigs) {
      std::deque<Receiver> receivers;
      for (const Rig& rig : rigs) receivers.push_back({Buffer{rig.adapter, page}, rig.create_ep()});
      size_t total = 0;
      const uint32_t each = repeat([&](uint32_t) {
        for (const Receiver& receiver : receivers) {
          DAT_LMR_TRIPLET segment = receiver.buffer.local();
          check(dat_ep_post_recv(receiver.ep.get(), 1, &segment, cookie(total), DAT_COMPLETION_DEFAULT_FLAG),
                "dat_ep_post_recv");
          ++total;
        }
      });
      print_count("recv buffers posted per EP", each);
      std::printf("\t\t (total posted: %zu)\n", total);
    });
  }

  void region_size() {
    with_rigs([](std::deque<Rig>& rigs) {
      size_t size = page;
      try {
        for (; size <= largest_region; size *= 2) const Buffer buffer{rigs.front().adapter, size};
        std::printf("LimitTest: LMR of 0x%zx bytes OK - stopping now.\n", largest_region);
      } catch (const Error& error) {
        if (size == page) throw;
        std::printf("LimitTest: Largest LMR was 0x%zx bytes\n\t (failed attempting 0x%zx bytes: %s)\n",
                    size / 2, size, error.what());
      }
    });
  }

 private:
  static void print_count(const char* what, uint32_t count) {
    std::printf("LimitTest: %s: %u\n", what, count);
  }

  // Returns how many times `step` succeeded.
  uint32_t repeat(const std::function<void(uint32_t)>& step) const {
    uint32_t done = 0;
    try {
      for (; done < test_.maximum; ++done) step(done);
    } catch (const Error& error) {
      if (done == 0) throw;
      std::printf("LimitTest: #%u fails: %s\n", done + 1, error.what());
    }
    return done;
  }

  void with_rigs(const std::function<void(std::deque<Rig>&)>& body) const {
    std::deque<Rig> rigs;
    while (rigs.size() < test_.width) rigs.emplace_back(settings_.adapter);
    body(rigs);
    for (Rig& rig : rigs) rig.close();
  }

  // Keeps what `make` returns, going round the rigs.
  template <class Make>
  void count(const char* what, const Make& make) const {
    with_rigs([&](std::deque<Rig>& rigs) {
      std::deque<decltype(make(rigs.front()))> made;
      print_count(what, repeat([&](uint32_t i) { made.push_back(make(rigs[i % rigs.size()])); }));
    });
  }

  const Limits& test_;
  const Settings& settings_;
  DAT_CONN_QUAL next_qualifier_;
};

struct Limit {
  const char* name;
  const char* description;
  void (Prober::*probe)();
};

constexpr std::array<Limit, 10> limits{{
    {"limit_ia", "how many times the adapter can be open", &Prober::adapters},
    {"limit_pz", "how many protection zones can exist", &Prober::zones},
    {"limit_cno", "how many notification objects can exist", &Prober::notifiers},
    {"limit_evd", "how many event dispatchers can exist", &Prober::dispatchers},
    {"limit_ep", "how many endpoints can exist", &Prober::endpoints},
    {"limit_rsp", "how many reserved service points can exist", &Prober::reserved_points},
    {"limit_psp", "how many public service points can exist", &Prober::public_points},
    {"limit_lmr", "how many pages can be registered one by one", &Prober::regions},
    {"limit_rpost", "how many receives an endpoint with default attributes takes", &Prober::receives},
    {"limit_size_lmr", "how large one registration can be", &Prober::region_size},
}};

}  // namespace

void run(const Limits& test, const Settings& settings) {
  std::vector<std::string_view> known;
  known.reserve(limits.size());
  for (const Limit& limit : limits) known.emplace_back(limit.name);
  for (const std::string& name : test.names) parse_choice(name, known);

  const std::string rule(70, '*');
  for (const Limit& limit : limits) {
    if (!test.names.empty() && std::ranges::find(test.names, limit.name) == test.names.end()) continue;
    std::printf("%s\nLimitation Test                      %s\nDescription: %s\n", rule.c_str(), limit.name,
                limit.description);
    (Prober{test, settings}.*limit.probe)();
    std::puts(rule.c_str());
  }
}

}  // namespace dapple::tool::dapltest

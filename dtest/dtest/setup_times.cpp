#include "dtest/dtest/setup_times.h"

#include "dtest/common/stopwatch.h"

namespace dapple::tool::dtest {

std::vector<SetupTime> measure_setup(const std::string& adapter, const Settings& settings) {
  constexpr int events = 16;
  std::vector<SetupTime> times;
  const auto timed = [&](const char* call, const auto& step) {
    const Stopwatch watch;
    const DAT_RETURN code = step();
    times.push_back({call, watch.microseconds()});
    check(code, call);
  };

  std::vector<std::byte> memory(settings.size);
  std::string name = adapter;
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  Ia ia;
  Pz pz;
  Region region;
  Cno cno;
  Evd transfers;
  Evd connection;
  Ep ep;

  timed("open", [&] {
    const DAT_RETURN code = dat_ia_open(name.data(), events, &async_evd, ia.out());
    if (code != DAT_SUCCESS) throw Error{"cannot open adapter '" + name + "': " + why_not_opened(code)};
    return code;
  });
  timed("PZ create", [&] { return dat_pz_create(ia.get(), pz.out()); });
  timed("LMR create", [&] {
    region = Region{ia.get(), pz.get(), memory};
    return DAT_RETURN{DAT_SUCCESS};
  });
  if (settings.waiting == Waiting::notify) {
    timed("CNO create", [&] { return dat_cno_create(ia.get(), DAT_OS_WAIT_PROXY_AGENT{}, cno.out()); });
  }
  timed("EVD create",
        [&] { return dat_evd_create(ia.get(), events, cno.get(), DAT_EVD_DTO_FLAG, transfers.out()); });
  check(dat_evd_create(ia.get(), events, DAT_HANDLE_NULL, DAT_EVD_CONNECTION_FLAG, connection.out()),
        "dat_evd_create");
  timed("EP create", [&] {
    return dat_ep_create(ia.get(), pz.get(), transfers.get(), transfers.get(), connection.get(), nullptr,
                         ep.out());
  });

  timed("EP free", [&] { return dat_ep_free(ep.release()); });
  connection.reset();
  timed("EVD free", [&] { return dat_evd_free(transfers.release()); });
  if (cno) timed("CNO free", [&] { return dat_cno_free(cno.release()); });
  timed("LMR free", [&] { return dat_lmr_free(region.lmr.release()); });
  timed("PZ free", [&] { return dat_pz_free(pz.release()); });
  timed("close", [&] { return close_abruptly(ia.release()); });
  return times;
}

}  // namespace dapple::tool::dtest

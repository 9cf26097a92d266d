// An adapter's one libfabric endpoint, with its queue, addresses, buffers and registrations. Destroying it is
// the only way to stop a transfer that has begun. All calls are under the engine's lock.
#pragma once

#include <rdma/fi_domain.h>

#include <array>
#include <boost/intrusive/list.hpp>
#include <list>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/interface.h"
#include "providers/fabric/library.h"
#include "providers/fabric/wire.h"
#include "providers/net/loose_list.h"
#include "providers/net/pieces.h"

namespace dapple::fabric {

// Memory of our own that the provider can use.
struct Area {
  std::unique_ptr<std::byte[]> bytes;
  Owned<fid_mr> registration;  // Null where the provider needs none.
};

// One operation, with room for a letter. The provider has it from a successful post until it is finished.
struct Parcel : net::LooseHook {
  enum class Role : uint8_t { letter_in, letter_out, bulk_in, bulk_out, sink };
  struct Context {
    fi_context2 providers;
    Parcel* parcel;
  };

  [[nodiscard]] Bytes frames() const noexcept { return Bytes{bytes, length}.subspan(sizeof(Envelope)); }

  Context context{};
  Role role = Role::letter_in;
  bool finished = false;
  int error = 0;
  size_t length = 0;    // Of what was received.
  uint32_t owner = 0;   // The token of the channel that posted it.
  Envelope envelope{};  // Of the letter, or of the one that announced the bulk.
  std::byte* bytes = nullptr;
  void* descriptor = nullptr;
  Area stage;  // For a bulk that goes to more pieces than the provider takes.
};

class Port {
 public:
  class Owner : public Interface {
   public:
    // Each must recycle the parcel, now or later, and may not call `progress`.
    virtual void letter_came(Parcel& letter) noexcept = 0;
    virtual void finished(Parcel& parcel) noexcept = 0;
  };

  // Throws a Failure.
  Port(fi_info& provider, Owner& owner);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  // The first throws a Failure.
  [[nodiscard]] fi_addr_t hold_address(const std::string& name);
  void release_address(const std::string& name) noexcept;

  // Registers it, if the provider needs that and it has not been done. Throws a Failure.
  void* descriptor_of(const Grant& region);
  void forget(const Grant& grant) noexcept { regions_.erase(&grant); }

  // Each returns zero or libfabric's error. FI_EAGAIN asks for the same call after some progress.
  [[nodiscard]] int send_letter(uint32_t owner, fi_addr_t peer, const Envelope& envelope,
                                Bytes frames) noexcept;
  // These two set `posted`. Without pieces, an empty bulk is sent, and one that comes is dropped.
  [[nodiscard]] int send_bulk(uint32_t owner, fi_addr_t peer, const Envelope& announcement,
                              const net::Pieces& pieces, Parcel*& posted) noexcept;
  [[nodiscard]] int receive_bulk(const Envelope& announcement, const net::Pieces& pieces,
                                 Parcel*& posted) noexcept;
  // A receive that has not begun then finishes with FI_ECANCELED.
  void cancel(Parcel& receive) noexcept;

  void recycle(Parcel& parcel) noexcept;
  // Recycles it after the bulk that its envelope announces has been dropped.
  void drop_bulk(Parcel& parcel) noexcept;
  // The same, without a parcel to spare.
  void drop_bulk(const Envelope& announcement) noexcept;

  // Returns whether anything finished.
  bool progress() noexcept;

 private:
  static constexpr size_t parcels_per_slab = 32;
  static constexpr size_t most_pieces = 4;
  struct Slab {
    Area area;
    std::array<Parcel, parcels_per_slab> parcels;
  };
  struct Address {
    fi_addr_t handle = FI_ADDR_NOTAVAIL;
    size_t holders = 0;
    uint64_t released = 0;  // When the last holder did, by `releases_`.
  };

  Owned<fid_mr> enrol(void* start, size_t length, uint64_t access);
  Area make_area(size_t length);
  void grow();
  Parcel* take(Parcel::Role role) noexcept;
  template <class Post>
  int post(Parcel::Role role, uint32_t owner, const Envelope& envelope, Parcel*& posted, Post call) noexcept;
  int receive_into(Parcel& parcel, const Area& area) noexcept;
  void post_receives() noexcept;
  void finish(void* context, size_t length, int error) noexcept;

  const fi_info& provider_;
  Owner& owner_;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_av> table_;
  Owned<fid_cq> completions_;

  std::string name_;
  std::unordered_map<std::string, Address> addresses_;
  size_t idle_addresses_ = 0;
  uint64_t releases_ = 0;

  uint64_t next_key_ = 0;
  std::unordered_map<const Grant*, Owned<fid_mr>> regions_;
  Area sink_;
  std::list<Slab> slabs_;
  net::LooseList<Parcel> spare_;
  size_t receives_ = 0;  // For letters.
  net::LooseList<Parcel> unposted_sinks_;
  net::LooseList<Parcel> sinks_;  // Oldest first.

  Owned<fid_ep> endpoint_;  // It closes first, and so gives all memory back.
};

}  // namespace dapple::fabric

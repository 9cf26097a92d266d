// Where an adapter is. A transport chooses the form; the core stores and copies it, and shows it to clients.
#pragma once

#include <dat2/udat.h>
#include <sys/socket.h>

#include <cstring>

namespace dapple {

// Zeros follow the form, because clients copy as much as they expect from `pointer`.
class Address {
 public:
  template <class Form>
  static Address of(const Form& form) noexcept {
    static_assert(sizeof form <= sizeof bytes_);
    Address address;
    std::memcpy(&address.bytes_, &form, sizeof form);
    return address;
  }
  template <class Form>
  [[nodiscard]] Form as() const noexcept {
    static_assert(sizeof(Form) <= sizeof bytes_);
    Form form;
    std::memcpy(&form, &bytes_, sizeof form);
    return form;
  }
  DAT_IA_ADDRESS_PTR pointer() noexcept { return reinterpret_cast<DAT_IA_ADDRESS_PTR>(&bytes_); }

 private:
  sockaddr_storage bytes_{};
};

// The far end of a connection.
struct Remote {
  Address address;
  DAT_CONN_QUAL qualifier = 0;
};

}  // namespace dapple

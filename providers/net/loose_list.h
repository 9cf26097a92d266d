// A list that its members can leave by themselves, and do when they are destroyed.
#pragma once

#include <boost/intrusive/list.hpp>

namespace dapple::net {

using LooseHook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
template <class Member>
using LooseList = boost::intrusive::list<Member, boost::intrusive::constant_time_size<false>>;

}  // namespace dapple::net

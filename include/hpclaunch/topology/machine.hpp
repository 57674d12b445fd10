// This host's CPUs and GPUs, as plain data.
#pragma once

namespace hpclaunch::topology {

struct Machine {};

}  // namespace hpclaunch::topology

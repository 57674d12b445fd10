// Tells GPUs and fabric adapters from other PCI devices.
#pragma once

#include <optional>
#include <string>

#include "hpclaunch/topology/machine.hpp"

namespace hpclaunch::topology {

struct PciDevice {
  std::string bus_id;
  unsigned vendor = 0;
  unsigned model = 0;
  unsigned kind = 0;  // class and subclass
};

// AMD's MI300 is an "accelerator" and no display device; NVSwitches, with NVIDIA's id, are bridges.
constexpr bool is_gpu_class(unsigned kind) { return kind >> 8U == 0x03 || kind == 0x1200; }

// The class alone would also take a server's management video chip.
inline std::optional<Vendor> gpu_vendor(const PciDevice& device) {
  if (!is_gpu_class(device.kind)) return std::nullopt;
  if (device.vendor == 0x10de) return Vendor::nvidia;
  const bool server_video = device.model == 0x515e || device.model == 0x5159 || device.model == 0x4752;
  if (device.vendor == 0x1002 && !server_video) return Vendor::amd;
  const bool integrated = device.bus_id == "0000:00:02.0";
  if (device.vendor == 0x8086 && device.kind != 0x1200 && !integrated) return Vendor::intel;
  return std::nullopt;
}

// Intel's Data Center GPU Max 1350 and 1550 have two.
inline int tiles_of(const PciDevice& device) {
  return device.vendor == 0x8086 && device.model >= 0x0bd4 && device.model <= 0x0bd8 ? 2 : 1;
}

// InfiniBand, Omni-Path, Mellanox, Slingshot and EFA. The last two look like Ethernet.
inline bool is_fabric_adapter(const PciDevice& device) {
  if (device.kind == 0x0207 || device.kind == 0x0208 || device.kind == 0x0c06) return true;
  const bool efa = device.vendor == 0x1d0f && device.model >> 4U == 0xefa;
  const bool slingshot = device.vendor == 0x17db || (device.vendor == 0x1590 && device.model == 0x0371);
  return device.kind >> 8U == 0x02 && (device.vendor == 0x15b3 || slingshot || efa);
}

}  // namespace hpclaunch::topology

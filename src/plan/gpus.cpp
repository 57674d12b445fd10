#include "gpus.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "hpclaunch/base/text.hpp"

namespace hpclaunch::plan {
namespace {
using topology::Machine;
using topology::Vendor;

// Runtimes stop at an entry that names no GPU. "-1" is the usual way to hide all, and "NoDevFiles" Slurm's.
std::vector<std::string> entries_of(std::string_view mask) {
  std::vector<std::string> entries;
  for (const auto& field : split(mask, ',')) {
    const auto entry = trim(field);
    if (entry.empty() || entry.starts_with('-') || entry == "NoDevFiles") break;
    entries.emplace_back(entry);
  }
  return entries;
}

// Slurm sets every vendor's mask on any node, so the names decide only where no GPU can be seen.
Vendor vendor_of(const Machine& machine, const Environment& environment) {
  if (machine.vendor) return *machine.vendor;
  if (environment.has(hip_mask)) return Vendor::amd;
  if (environment.has(cuda_mask)) return Vendor::nvidia;
  if (environment.has(rocr_mask)) return Vendor::amd;
  return environment.has(ze_mask) ? Vendor::intel : Vendor::nvidia;
}

std::vector<VisibleGpu> unmasked(const Machine& machine, bool split_tiles) {
  std::vector<VisibleGpu> list;
  std::vector<std::size_t> parts(machine.gpus.size());
  for (const auto& device : machine.devices) {
    for (int tile = 0; tile < (split_tiles ? machine.gpus[device.gpu].tiles : 1); ++tile) {
      const std::string number = std::to_string(list.size());
      list.push_back({number, number, GpuPart{device.gpu, parts[device.gpu]++}});
    }
  }
  for (auto& gpu : list) {
    if (gpu.part) gpu.part->count = parts[gpu.part->gpu];
  }
  return list;
}

// A UUID may be cut short. The older MIG form, "MIG-GPU-<uuid>/1/0", counts as the whole GPU.
std::optional<GpuPart> find_by_uuid(const Machine& machine, std::string_view entry) {
  std::string wanted = to_lower(entry);
  if (wanted.starts_with("mig-gpu-")) wanted = wanted.substr(4, wanted.find('/') - 4);
  std::vector<GpuPart> found;
  for (const auto& device : machine.devices) {
    if (to_lower(device.uuid).starts_with(wanted)) found.push_back({device.gpu});
    for (std::size_t i = 0; i < device.mig_uuids.size(); ++i) {
      if (to_lower(device.mig_uuids[i]).starts_with(wanted))
        found.push_back({device.gpu, i, device.mig_uuids.size()});
    }
  }
  const auto elsewhere = [&](const GpuPart& part) { return part.gpu != found.front().gpu; };
  if (found.empty() || std::ranges::any_of(found, elsewhere)) return std::nullopt;
  return found.front();
}

// "1.0" is the first tile of the GPU that "1" names.
std::optional<GpuPart> narrow_to_tile(const Machine& machine, std::optional<GpuPart> whole,
                                      std::string_view entry) {
  const auto fields = split(entry, '.');
  if (!whole || fields.size() == 1) return whole;
  const auto tile = parse_number<std::size_t>(fields[1]);
  const auto tiles = static_cast<std::size_t>(machine.gpus[whole->gpu].tiles);
  return tile && *tile < tiles ? GpuPart{whole->gpu, *tile, tiles} : whole;
}

// One layer: its numbers count within `outer`, which is either the machine's list or another mask's.
void apply_mask(VisibleGpus& visible, const char* variable, const Machine& machine,
                const Environment& environment) {
  const auto mask = environment.get(variable);
  if (!mask) return;
  const std::vector<VisibleGpu> outer = std::exchange(visible.list, {});
  for (const auto& entry : entries_of(*mask)) {
    VisibleGpu gpu{entry, entry};
    const auto dot = entry.find('.');
    if (const auto index = parse_number<std::size_t>(std::string_view(entry).substr(0, dot))) {
      if (*index < outer.size()) {
        gpu.part = narrow_to_tile(machine, outer[*index].part, entry);
        if (visible.masked) gpu.name = outer[*index].name;
      }
    } else {
      gpu.part = find_by_uuid(machine, entry);
    }
    if (!gpu.part && visible.doubt.empty() && !machine.devices.empty()) {
      visible.doubt = fmt::format("{} has the entry {}, which matches none of the {} that can be seen",
                                  variable, quote(entry), counted(std::ssize(outer), "GPU"));
    }
    visible.list.push_back(gpu);
  }
  // An empty outer mask hides everything from the inner one.
  if (visible.masked && outer.empty()) visible.list.clear();
  visible.variable = variable;
  visible.masked = true;
}

VisibleGpus nvidia_gpus(const Machine& machine, const Environment& environment) {
  VisibleGpus visible{unmasked(machine, false), cuda_mask};
  apply_mask(visible, cuda_mask, machine, environment);
  const bool mixed = std::ranges::any_of(
      machine.gpus, [&](const topology::Gpu& gpu) { return gpu.model != machine.gpus.front().model; });
  const bool numbered = !visible.list.empty() && parse_number(visible.list.front().entry);
  if (mixed && numbered && environment.get("CUDA_DEVICE_ORDER").value_or("PCI_BUS_ID") != "PCI_BUS_ID") {
    visible.doubt = "the GPUs are of several models and CUDA_DEVICE_ORDER is not PCI_BUS_ID";
  }
  return visible;
}

// ROCR=0,3,4,7 with HIP=0,1 leaves GPUs 0 and 3. HIP reads CUDA's variable where its own is unset.
VisibleGpus amd_gpus(const Machine& machine, const Environment& environment) {
  VisibleGpus visible{unmasked(machine, false), rocr_mask};
  apply_mask(visible, rocr_mask, machine, environment);
  apply_mask(visible, environment.has(hip_mask) ? hip_mask : cuda_mask, machine, environment);
  return visible;
}

// Tiles count as devices, unless the hierarchy is COMPOSITE or the mask is in its "card.tile" form.
VisibleGpus intel_gpus(const Machine& machine, const Environment& environment) {
  const bool composite = environment.get("ZE_FLAT_DEVICE_HIERARCHY") == "COMPOSITE" ||
                         environment.get(ze_mask).value_or("").find('.') != std::string::npos;
  VisibleGpus visible{unmasked(machine, !composite), ze_mask};
  // Level Zero takes an empty mask for none, and keeps its own order whatever the mask's.
  if (environment.get_nonempty(ze_mask)) apply_mask(visible, ze_mask, machine, environment);
  std::ranges::stable_sort(visible.list, {}, [](const VisibleGpu& gpu) {
    const auto parts = split(gpu.entry, '.');
    return std::pair(parse_number(parts.front()), parse_number(parts.back()));
  });
  return visible;
}

}  // namespace

VisibleGpus visible_gpus(const Machine& machine, const Environment& environment) {
  const Vendor vendor = vendor_of(machine, environment);
  VisibleGpus visible = vendor == Vendor::nvidia ? nvidia_gpus(machine, environment)
                        : vendor == Vendor::amd  ? amd_gpus(machine, environment)
                                                 : intel_gpus(machine, environment);
  // A device cgroup renumbers the GPUs that it leaves, and only the driver knows how.
  if (machine.devices_guessed && !visible.list.empty() && visible.list.size() != machine.devices.size()) {
    visible.doubt =
        fmt::format("{} lists {}, the machine has {}, and the driver did not say which they are",
                    visible.variable, counted(std::ssize(visible.list), "GPU"), machine.devices.size());
  }
  if (!visible.doubt.empty()) {
    for (auto& gpu : visible.list) gpu.part.reset();
  }
  return visible;
}

}  // namespace hpclaunch::plan

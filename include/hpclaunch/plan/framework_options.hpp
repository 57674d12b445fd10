// What the command line asks for on behalf of MPI and JAX.
#pragma once

#include <cstdint>

#include "hpclaunch/base/notice.hpp"

namespace hpclaunch::plan {

enum class Mpi : std::uint8_t { off, pmi1, pmix, inherit };

// PMI_FD under --mpi=pmi1: above the numbers that shell scripts use for themselves.
inline constexpr int pmi_descriptor = 23;

struct FrameworkOptions {
  Mpi mpi = Mpi::off;
  bool mpi_chosen = false;    // --mpi was given, if only as `off`
  bool names_mpi4py = false;  // the command or its script does, and --mpi was not given
  bool jax = false;
  bool keep_slurm_ranks = false;
};

Notice mpi4py_warning();

}  // namespace hpclaunch::plan

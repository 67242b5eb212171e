// A ring in SimGrid's S4U interface: PLATFORM STEPS BYTES. Prints the makespan in nanoseconds.
// Each rank sends without waiting and then receives, as in `--pattern allreduce_ring`.
#include <cstdio>
#include <simgrid/s4u.hpp>

namespace sg = simgrid::s4u;

int main(int argc, char** argv) {
  sg::Engine engine(&argc, argv);
  engine.load_platform(argv[1]);
  const long steps = std::stol(argv[2]), bytes = std::stol(argv[3]);
  const auto hosts = engine.get_all_hosts();
  static int payload;
  for (size_t rank = 0; rank < hosts.size(); rank++) {
    sg::Mailbox* own = sg::Mailbox::by_name(std::to_string(rank));
    sg::Mailbox* next = sg::Mailbox::by_name(std::to_string((rank + 1) % hosts.size()));
    sg::Actor::create("rank", hosts[rank], [=] {
      for (long step = 0; step < steps; step++) {
        next->put_init(&payload, bytes)->detach();
        own->get<int>();
      }
    });
  }
  engine.run();
  std::printf("%.3f\n", sg::Engine::get_clock() * 1e9);
}

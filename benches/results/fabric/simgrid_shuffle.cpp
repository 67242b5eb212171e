// The sends of a GOAL file in SimGrid's S4U interface: FILE. Prints the makespan in nanoseconds.
// Each rank sends one message after another, over a fat tree of 16 ranks a leaf at 2:1.
#include <cstdio>
#include <fstream>
#include <simgrid/s4u.hpp>

namespace sg = simgrid::s4u;

constexpr size_t RANKS_PER_LEAF = 16;
constexpr double CABLE = 50e9, UPLINK = CABLE * RANKS_PER_LEAF / 2;

struct Send {
  long bytes;
  int to;
};

static std::vector<std::vector<Send>> read_sends(const char* path) {
  std::vector<std::vector<Send>> sends;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    Send send;
    if (line.rfind("rank ", 0) == 0) sends.emplace_back();
    if (std::sscanf(line.c_str(), "send %ldb to %d", &send.bytes, &send.to) == 2) sends.back().push_back(send);
  }
  return sends;
}

int main(int argc, char** argv) {
  sg::Engine engine(&argc, argv);
  const auto sends = read_sends(argv[1]);
  const auto up = sg::LinkInRoute::Direction::UP;
  std::vector<sg::Host*> hosts;
  sg::NetZone* spine = sg::create_star_zone("spine");
  while (hosts.size() < sends.size()) {
    const std::string name = "leaf" + std::to_string(hosts.size());
    sg::NetZone* leaf = sg::create_star_zone(name)->set_parent(spine);
    for (size_t place = 0; place < RANKS_PER_LEAF; place++) {
      const std::string rank = std::to_string(hosts.size());
      hosts.push_back(leaf->create_host("rank" + rank, 1e9)->seal());
      const sg::Link* cable = leaf->create_split_duplex_link("cable" + rank, CABLE)->seal();
      leaf->add_route(hosts.back()->get_netpoint(), nullptr, nullptr, nullptr, {{cable, up}}, true);
    }
    auto* router = leaf->create_router(name + "router");
    leaf->seal();
    const sg::Link* uplink = spine->create_split_duplex_link(name + "uplink", UPLINK)->seal();
    spine->add_route(leaf->get_netpoint(), nullptr, router, nullptr, {{uplink, up}}, true);
  }
  spine->seal();
  for (size_t rank = 0; rank < sends.size(); rank++) {
    sg::Actor::create("rank", hosts[rank], [&, rank] {
      for (const Send& send : sends[rank]) sg::Comm::sendto(hosts[rank], hosts[send.to], send.bytes);
    });
  }
  engine.run();
  std::printf("%.3f\n", sg::Engine::get_clock() * 1e9);
}

// Messages between ranks as host nodes of a graph. See distributed/host.py.
#pragma once

namespace rocjitsu {

// Defines the operator rocjitsu::queue_messages.
void install_messages();

}  // namespace rocjitsu

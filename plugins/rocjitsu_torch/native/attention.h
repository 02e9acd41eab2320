// Chooses how scaled_dot_product_attention runs on the device.
#pragma once

namespace rocjitsu {

void install_attention_choice();

}  // namespace rocjitsu

/* The entry point of beamrig-dut, the program for the device under test. */
#include "dut/commands/commands.h"

int main(int argc, char **argv)
{
    static const struct cli_command commands[] = {
        {"infer", "classify images, or compute the output for an input tensor", command_infer},
        {"bench", "measure a model's inference time", command_bench},
        {"golden", "create a bundle of weights, inputs and golden outputs on this device", command_golden},
        {"suite", "create all the bundles for the MaxiMals paper's campaign", command_suite},
        {"profile", "measure a model's activation ranges, which set the MaxiMals bounds", command_profile},
        {"inject", "inject simulated faults into a model, and compare hardenings", command_inject},
        {"far", "rank a ViT's weights by sensitivity, and compute a Forget and Rewire hardening", command_far},
        {"stress", "count the simulated weight bit flips needed to reduce a ViT's accuracy", command_stress},
        {"inspect", "verify a bundle's checksum and print its manifest", command_inspect},
        {"run", "run a bundle in a loop, and report each output that differs from the golden one", command_run},
        {"agent", "connect to the campaign's daemon, and run workloads on this board", command_agent},
        {"telemetry", "print each GPU's temperature, power, clocks and ECC counters", command_telemetry},
        {},
    };
    return cli_dispatch(argc, argv, "prepare and run workloads on the device under test (DUT)", commands);
}

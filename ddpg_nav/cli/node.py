"""The `ddpg_nav` node, which trains or evaluates as its `mode` parameter says."""

import sys

from ddpg_nav.cli.lifetime import clean_ending, process_start


def main() -> None:
    started = process_start()
    with clean_ending():
        from ddpg_nav.ros.context import open_node
        from ddpg_nav.ros.parameters import settings_from_parameters

        options = {"automatically_declare_parameters_from_overrides": True}
        with open_node("ddpg_nav", local=True, arguments=sys.argv, **options) as node:
            settings = settings_from_parameters(node)
            if not settings.namespace:
                settings = settings.changed({"namespace": node.get_namespace().strip("/")})
            from ddpg_nav.ros.venues import ros_venue

            if settings.mode == "train":
                from ddpg_nav.training.train_job import train

                train(settings, lambda final, _: ros_venue(final, node), started, through_ros=True)
            else:
                from ddpg_nav.training.eval_job import evaluate_policies

                evaluate_policies(settings, ros_venue(settings, node))


if __name__ == "__main__":
    main()

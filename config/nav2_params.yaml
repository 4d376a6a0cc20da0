# Put these lines in your Nav2 parameters, in place of any of the same names. See docs/nav2.md.
# As they stand, they suit Jazzy and a colcon build. `ddpg-nav nav2-params` prints them for any
# release and any install.
bt_navigator:
  ros__parameters:
    default_nav_to_pose_bt_xml: $(find-pkg-share ddpg_nav)/behavior_trees/to_pose.xml
    default_nav_through_poses_bt_xml: $(find-pkg-share ddpg_nav)/behavior_trees/through_poses.xml
    default_server_timeout: 2000  # In ms. Python takes longer than the stock 20 to read a path.
    default_cancel_timeout: 500  # In ms. Only later releases of Jazzy read it.
    wait_for_service_timeout: 30000  # In ms. The navigator fails if ddpg_nav is not up by then.

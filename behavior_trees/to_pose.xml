<!-- Nav2's navigate_to_pose from Jazzy on, with ddpg_nav as the controller. See docs/nav2.md. -->
<root BTCPP_format="4" main_tree_to_execute="DdpgNavToPose">
  <BehaviorTree ID="DdpgNavToPose">
    <RecoveryNode name="Drive or recover" number_of_retries="8">
      <PipelineSequence name="Drive">
        <RateController hz="1.0">
          <ComputePathToPose goal="{goal}" path="{path}" planner_id="GridBased" error_code_id="{compute_path_error_code}"/>
        </RateController>
        <FollowPath path="{path}" server_name="ddpg_nav/follow_path" error_code_id="{follow_path_error_code}"/>
      </PipelineSequence>
      <Sequence name="Recover">
        <Fallback name="Only if that can help">
          <WouldAControllerRecoveryHelp error_code="{follow_path_error_code}"/>
          <WouldAPlannerRecoveryHelp error_code="{compute_path_error_code}"/>
        </Fallback>
        <ReactiveFallback name="Until a new goal comes">
          <GoalUpdated/>
          <!-- From Lyrical on, a RoundRobin fails at its last child. The retry starts it again. -->
          <RetryUntilSuccessful num_attempts="2">
            <RoundRobin name="The next recovery">
              <Sequence name="Forget obstacles">
                <ClearEntireCostmap service_name="global_costmap/clear_entirely_global_costmap"/>
                <ClearEntireCostmap service_name="local_costmap/clear_entirely_local_costmap"/>
              </Sequence>
              <Spin spin_dist="1.57"/>
              <Wait wait_duration="5"/>
              <BackUp backup_dist="0.3" backup_speed="0.15"/>
              <AlwaysFailure/>
            </RoundRobin>
          </RetryUntilSuccessful>
        </ReactiveFallback>
      </Sequence>
    </RecoveryNode>
  </BehaviorTree>
</root>

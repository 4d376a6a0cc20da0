<?xml version="1.0"?>
<!-- A small made-up robot for docs/own-robot.md: two driven wheels, a caster and a lidar. -->
<robot name="rover" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:property name="wheel_radius" value="0.05"/>
  <xacro:property name="wheel_separation" value="0.28"/>

  <xacro:macro name="part" params="name mass xyz:='0 0 0' rpy:='0 0 0' *shape">
    <link name="${name}">
      <inertial>
        <mass value="${mass}"/>
        <inertia ixx="${mass / 100}" iyy="${mass / 100}" izz="${mass / 100}" ixy="0" ixz="0" iyz="0"/>
      </inertial>
      <collision>
        <origin xyz="${xyz}" rpy="${rpy}"/>
        <geometry><xacro:insert_block name="shape"/></geometry>
      </collision>
    </link>
  </xacro:macro>

  <xacro:macro name="attach" params="name xyz type:=fixed">
    <joint name="${name}_joint" type="${type}">
      <parent link="base_link"/>
      <child link="${name}"/>
      <origin xyz="${xyz}"/>
      <axis xyz="0 1 0"/>
    </joint>
  </xacro:macro>

  <xacro:macro name="wheel" params="side y">
    <xacro:part name="${side}_wheel" mass="0.3" rpy="${pi / 2} 0 0">
      <cylinder radius="${wheel_radius}" length="0.03"/>
    </xacro:part>
    <xacro:attach name="${side}_wheel" xyz="0 ${y} 0" type="continuous"/>
  </xacro:macro>

  <xacro:part name="base_link" mass="4" xyz="-0.04 0 0.04"><box size="0.32 0.24 0.12"/></xacro:part>
  <xacro:wheel side="left" y="${wheel_separation / 2}"/>
  <xacro:wheel side="right" y="${-wheel_separation / 2}"/>
  <xacro:part name="caster" mass="0.1"><sphere radius="0.02"/></xacro:part>
  <xacro:attach name="caster" xyz="-0.16 0 -0.03"/>
  <xacro:part name="laser" mass="0.2"><cylinder radius="0.035" length="0.04"/></xacro:part>
  <xacro:attach name="laser" xyz="0.06 0 0.12"/>

  <gazebo reference="laser">
    <sensor name="laser" type="gpu_lidar">
      <topic>scan</topic>
      <update_rate>10</update_rate>
      <lidar>
        <scan>
          <horizontal>
            <samples>541</samples>
            <min_angle>${radians(-135)}</min_angle>
            <max_angle>${radians(135)}</max_angle>
          </horizontal>
        </scan>
        <range><min>0.05</min><max>10</max></range>
      </lidar>
    </sensor>
  </gazebo>

  <gazebo>
    <plugin filename="gz-sim-diff-drive-system" name="gz::sim::systems::DiffDrive">
      <left_joint>left_wheel_joint</left_joint>
      <right_joint>right_wheel_joint</right_joint>
      <wheel_separation>${wheel_separation}</wheel_separation>
      <wheel_radius>${wheel_radius}</wheel_radius>
      <min_linear_velocity>-0.6</min_linear_velocity>
      <max_linear_velocity>0.6</max_linear_velocity>
      <max_angular_velocity>3</max_angular_velocity>
      <min_acceleration>-5</min_acceleration>
      <max_acceleration>5</max_acceleration>
    </plugin>
  </gazebo>
</robot>

<?xml version="1.0"?>
<robot name="arm">
  <link name="base">
    <collision><geometry><box size="0.1 0.1 0.1"/></geometry></collision>
  </link>
  <link name="upper_arm">
    <inertial><origin xyz="0.15 0 0"/><mass value="1"/><inertia ixx="0.001" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><geometry><mesh filename="package://arm_description/meshes/absent.dae"/></geometry></visual>
    <collision><geometry><mesh filename="package://arm_description/meshes/link.obj"/></geometry></collision>
  </link>
  <link name="forearm">
    <inertial><origin xyz="0.15 0 0"/><mass value="0.5"/><inertia ixx="0.001" iyy="0.005" izz="0.005" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><mesh filename="package://arm_description/meshes/link.obj"/></geometry></collision>
  </link>
  <link name="hand">
    <inertial><mass value="0.1"/><inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><sphere radius="0.03"/></geometry></collision>
  </link>
  <joint name="shoulder" type="revolute">
    <parent link="base"/><child link="upper_arm"/><axis xyz="0 0 1"/>
    <limit lower="-2" upper="2" effort="4" velocity="3"/><dynamics damping="1"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/><origin xyz="0.3 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-2" upper="2" effort="2" velocity="3"/><dynamics damping="0.5"/>
  </joint>
  <joint name="wrist" type="continuous">
    <parent link="forearm"/><child link="hand"/><origin xyz="0.3 0 0"/><axis xyz="0 0 1"/>
    <mimic joint="elbow" multiplier="-0.5" offset="0.1"/>
  </joint>
</robot>

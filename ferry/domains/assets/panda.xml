<!-- Franka Emika's Panda: its published link offsets, joint limits and torque limits, drawn with primitives. -->
<mujoco model="panda">
  <include file="table.xml"/>
  <default>
    <default class="shell"><geom type="capsule" rgba="0.93 0.93 0.95 1"/></default>
  </default>

  <worldbody>
    <geom class="cap" size="0.1" fromto="0 0 0 0 0 0.02"/>
    <geom class="shell" type="cylinder" size="0.075" fromto="0 0 0.02 0 0 0.14"/>

    <!-- The real controller cancels the arm's weight, and so does gravcomp. Inertias follow the shapes. -->
    <body name="link1" pos="0 0 0.333" gravcomp="1">
      <joint name="joint1" range="-2.8973 2.8973"/>
      <geom class="shell" size="0.06" fromto="0 0 -0.16 0 -0.03 0" mass="3"/>
      <body name="link2" quat="1 -1 0 0" gravcomp="1">
        <joint name="joint2" range="-1.7628 1.7628"/>
        <geom class="cap" size="0.058" fromto="0 0 -0.085 0 0 0.085" mass="1"/>
        <geom class="shell" size="0.058" fromto="0 0 0.03 0 -0.19 0" mass="2"/>
        <body name="link3" pos="0 -0.316 0" quat="1 1 0 0" gravcomp="1">
          <joint name="joint3" range="-2.8973 2.8973"/>
          <geom class="shell" size="0.054" fromto="0 0 -0.1 0.0825 0.03 0" mass="2"/>
          <body name="link4" pos="0.0825 0 0" quat="1 1 0 0" gravcomp="1">
            <joint name="joint4" range="-3.0718 -0.0698"/>
            <geom class="cap" size="0.052" fromto="0 0 -0.08 0 0 0.08" mass="0.8"/>
            <geom class="shell" size="0.053" fromto="0 0 0.03 -0.0825 0.11 0" mass="1.2"/>
            <body name="link5" pos="-0.0825 0.384 0" quat="1 -1 0 0" gravcomp="1">
              <joint name="joint5" range="-2.8973 2.8973"/>
              <geom class="shell" size="0.052" fromto="0 0 -0.25 0 0 -0.2" mass="1"/>
              <geom class="shell" size="0.034" fromto="0 0.02 -0.19 0 0.07 0" mass="1"/>
              <body name="link6" quat="1 1 0 0" gravcomp="1">
                <joint name="joint6" range="-0.0175 3.7525"/>
                <geom class="cap" size="0.045" fromto="0 0 -0.1 0 0 0.04" mass="0.75"/>
                <geom class="shell" size="0.044" fromto="0 0 0 0.088 0.01 0" mass="0.75"/>
                <body name="link7" pos="0.088 0 0" quat="1 1 0 0" gravcomp="1">
                  <joint name="joint7" range="-2.8973 2.8973"/>
                  <geom class="shell" type="cylinder" size="0.043" fromto="0 0 0 0 0 0.09" mass="0.4"/>
                  <geom class="cap" size="0.034" fromto="0 0 0.09 0 0 0.107" mass="0.05"/>
                  <site name="flange" pos="0 0 0.107" group="4"/>
                  <geom type="capsule" size="0.009" fromto="0 0 0.107 0 0 0.227" rgba="0.7 0.7 0.72 1" mass="0.04"/>
                  <geom name="fingertip" class="solid" type="sphere" size="0.012" pos="0 0 0.227" rgba="0.16 0.16 0.18 1" mass="0.01"/>
                  <site name="hand" pos="0 0 0.227" group="4"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="joint1" joint="joint1" class="shoulder" forcerange="-87 87"/>
    <position name="joint2" joint="joint2" class="shoulder" forcerange="-87 87"/>
    <position name="joint3" joint="joint3" class="elbow" forcerange="-87 87"/>
    <position name="joint4" joint="joint4" class="elbow" forcerange="-87 87"/>
    <position name="joint5" joint="joint5" class="wrist" forcerange="-12 12"/>
    <position name="joint6" joint="joint6" class="wrist" forcerange="-12 12"/>
    <position name="joint7" joint="joint7" class="wrist" forcerange="-12 12"/>
  </actuator>
</mujoco>

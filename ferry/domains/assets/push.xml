<mujoco>
  <worldbody>
    <body name="puck" pos="0.55 0 0.02">
      <freejoint name="puck"/>
      <geom name="puck" class="solid" type="cylinder" size="0.04 0.02" mass="0.5" rgba="0.15 0.35 0.85 1"/>
    </body>
    <body name="goal" mocap="true">
      <geom type="cylinder" size="0.06 0.001" rgba="0.25 0.75 0.35 1"/>
    </body>
  </worldbody>
</mujoco>
